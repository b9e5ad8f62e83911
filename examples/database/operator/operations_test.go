package operator_test

import (
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/api/v1alpha1"
	"github.com/settle-k8s/settle/test/harness"
)

// testUpgradeAndRestore shows that upstream's controllers and Pod security accept the Jobs and claims.
func testUpgradeAndRestore(e *env) {
	e.startOperator()
	db := e.createDatabase(v1.DatabaseSpec{Version: "17.5"})
	e.awaitCondition("Ready")
	e.Patch(db, `{"spec": {"version": "17.6"}}`)
	backups := e.awaitCondition("Ready").Status.Backups
	e.OK(harness.Equal("backups", len(backups), 1))
	e.OK(harness.Equal("the image", e.member(0).Spec.Containers[0].Image, "postgres:17.6"))

	e.Delete(db)
	harness.AwaitGone[*appsv1.StatefulSet](e, e.key)
	e.key.Name = "copy"
	e.createDatabase(v1.DatabaseSpec{Restore: &v1.RestoreSource{Database: db.Name, Backup: backups[0].Name}})
	e.awaitCondition("Ready")
}

func testMigrations(e *env) {
	e.startOperator()
	e.createDatabase(v1.DatabaseSpec{Migrations: migrations("a", "b")})
	e.OK(harness.Equal("status.migrations", applied(e.awaitCondition("Ready").Status), "a b"))

	change := func(list []v1.Migration) error {
		db := harness.Get[*v1.Database](e, e.key)
		return e.User.Edit(e.Context(), db, func() error { db.Spec.Migrations = list; return nil })
	}
	edited := migrations("a", "b")
	edited[1].SQL += ";"
	e.refused("an edit", change(edited), `"b" has been applied`)
	e.refused("a removal", change(migrations("a")), `"b" has been applied`)
	e.refused("a move", change(migrations("b", "a")), `"a" has been applied`)
	e.refused("an insertion", change(migrations("a", "c", "b")), `"b" has been applied`)
	e.refused("a name used twice", change(migrations("a", "b", "a")), "Duplicate")
	e.refused("a NUL", change(migrations("a", "b", "\x00")), "without NUL")
	long := migrations("a", "b")
	for i := range 9 {
		long = append(long, v1.Migration{Name: fmt.Sprint(i), SQL: strings.Repeat(";", 32000)})
	}
	e.refused("more than v1alpha1 can hold", change(long), "256 KiB")

	e.OK(change(long[:10]))
	e.Patch(harness.Get[*v1alpha1.Database](e, e.key), `{"spec": {"replicas": 1}}`)
	e.OK(harness.Equal("status.migrations", applied(e.awaitCondition("Ready").Status), "a b 0 1 2 3 4 5 6 7"))
}

func testFailover(e *env) {
	e.startOperator()
	db := e.createDatabase(v1.DatabaseSpec{Members: 2})
	e.awaitCondition("Ready")
	primary, replica := e.member(0), e.member(1)

	// The primary's node stops. Upstream would take a minute to mark its Pod, so the test does.
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: primary.Spec.NodeName}}
	e.Patch(node, `{"metadata": {"annotations": {"settle-k8s.github.io/stopped": "true"}}}`)
	aMinuteAgo := metav1.NewTime(time.Now().Add(-time.Minute))
	e.Eventually(func() error {
		pod := e.member(0)
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: aMinuteAgo}}
		if err := e.User.Update(e.Context(), pod, settle.Subresource(pod, "status")); err != nil {
			return err
		}
		return harness.Equal("the primary is terminating", pod.DeletionTimestamp != nil, true)
	})
	harness.Await(e, e.key, func(db *v1.Database) error {
		return harness.Equal("the reason", meta.FindStatusCondition(db.Status.Conditions, "Ready").Reason, "Fencing")
	})
	e.OK(harness.Equal("the replica during the fence", e.member(1).UID, replica.UID))

	hasPrimary := func(member, term int32) {
		e.Helper()
		status := e.awaitCondition("Ready").Status
		e.OK(harness.Equal("status.primary", status.Primary, fmt.Sprintf("db-%d.db.%s.svc", member, db.Namespace)))
		e.OK(harness.Equal("status.term", status.Term, term))
		e.OK(harness.Equal("member 0's term", variable(e.member(0), "PRIMARY_TERM"), fmt.Sprint(term)))
	}
	e.Patch(node, `{"metadata": {"annotations": {"settle-k8s.github.io/stopped": null}}}`)
	hasPrimary(1, 1)
	e.Patch(db, `{"spec": {"members": 1}}`)
	hasPrimary(0, 2)
}

func (e *env) member(ordinal int) *corev1.Pod {
	e.Helper()
	pod, err := settle.Get[*corev1.Pod](e.Context(), e.User, settle.Key{Namespace: e.NS, Name: fmt.Sprint(e.key.Name, "-", ordinal)})
	e.OK(err)
	return pod
}
