package operator_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/settletest"
	"github.com/settle-k8s/settle/test/harness"
)

func TestSettledDatabasesCostNothing(t *testing.T) {
	t.Parallel()
	const databases = 200
	// To spare itself 200 Pods, the test plays the StatefulSet controller.
	e := newEnv(t, startCluster(t, settletest.Bare()))
	e.createDatabase(v1.DatabaseSpec{})
	for i := 1; i < databases; i++ {
		harness.Create(e, &v1.Database{ObjectMeta: e.Meta(fmt.Sprint("db-", i))})
	}
	first := e.startOperator()
	e.awaitEvents(databases, "ChildNotReady")
	for _, sts := range harness.List[*appsv1.StatefulSet](e) {
		sts.Status = appsv1.StatefulSetStatus{ObservedGeneration: sts.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1}
		e.OK(e.User.Update(t.Context(), sts, settle.Subresource(sts, "status")))
	}
	e.awaitEvents(databases, "Reconciled") // the last thing that the operator writes

	first.ClearLog()
	passes := first.passes.Load()
	time.Sleep(time.Minute) // the span that is claimed, not a wait for anything
	e.OK(first.Stop())
	if more, writes := first.passes.Load()-passes, first.allWrites(); more > 0 || len(writes) > 0 {
		t.Errorf("a minute at rest cost %d passes and the writes %v", more, writes)
	}

	second := e.startOperator()
	e.Eventually(func() error {
		return harness.Equal("Databases run after a restart", second.databases.Distinct(), databases)
	})
	// One repair shows that the operator is awake, and that its writes are counted.
	service := harness.Get[*corev1.Service](e, e.key)
	e.Delete(service)
	awaitSuccessor(e, service)
	e.OK(second.Stop())
	if writes := second.allWrites(); len(writes) != 1 || writes[0].Resource != "services" {
		t.Errorf("a restart and one repair cost the writes %v", writes)
	}
}

func (e *env) awaitEvents(count int, reason string) {
	e.Helper()
	e.Eventually(func() error {
		events := slices.DeleteFunc(harness.List[*corev1.Event](e), func(event *corev1.Event) bool { return event.Reason != reason })
		return harness.Equal(reason+" Events", len(events), count)
	})
}
