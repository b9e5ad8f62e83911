package operator_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/settletest"
	"github.com/settle-k8s/settle/test/harness"
)

func TestDatabase(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, settletest.Manifests("../config/base/webhooks.yaml"))
	serveWebhooks(t, cluster)
	for name, test := range map[string]func(*env){
		"lifecycle":  testLifecycle,
		"password":   testPassword,
		"settings":   testSettings,
		"conditions": testConditions,
		"stalled":    testStalled,
		"schema":     testSchema,
		"admission":  testAdmission,
		"versions":   testVersions,
		"upgrade":    testUpgradeAndRestore,
		"failover":   testFailover,
		"migrations": testMigrations,
		"recovery":   testClusterRestore,
	} {
		t.Run(name, func(t *testing.T) { test(newEnv(t, cluster)) })
	}
}

func testLifecycle(e *env) {
	e.startOperator()
	db := e.createDatabase(v1.DatabaseSpec{Members: 2})
	hasMembers := func(want int) {
		e.Helper()
		status := e.awaitCondition("Ready").Status
		e.OK(harness.Equal("status.members", int(status.Members), want))
		e.OK(harness.Equal("status.primary", status.Primary, "db-0.db."+e.NS+".svc"))
		e.OK(harness.Equal("Pods", len(harness.List[*corev1.Pod](e)), want))
	}
	hasMembers(2)

	service := harness.Get[*corev1.Service](e, e.key)
	e.Delete(service)
	awaitSuccessor(e, service)

	e.Patch(harness.Get[*corev1.Service](e, e.key), `{"spec": {"selector": {"app.kubernetes.io/instance": "other"}}}`)
	harness.Await(e, e.key, func(s *corev1.Service) error {
		return harness.Equal("selector", s.Spec.Selector["app.kubernetes.io/instance"], db.Name)
	})

	e.Patch(db, `{"spec": {"members": 3}}`)
	hasMembers(3)
	e.Patch(db, `{"spec": {"members": 2}}`)
	hasMembers(2)

	e.Delete(db)
	harness.AwaitGone[*corev1.Secret](e, e.key)
	harness.AwaitGone[*corev1.Service](e, e.key)
	harness.AwaitGone[*appsv1.StatefulSet](e, e.key)
	e.Eventually(func() error { return harness.Equal("Pods", len(harness.List[*corev1.Pod](e)), 0) })
	e.Eventually(func() error {
		return harness.Equal("claims kept", len(harness.List[*corev1.PersistentVolumeClaim](e)), 2)
	})
}

func testPassword(e *env) {
	first := e.startOperator()
	db := e.createDatabase(v1.DatabaseSpec{})
	e.awaitCondition("Ready")
	original := harness.Get[*corev1.Secret](e, e.key)
	e.OK(harness.Equal("the password is long", len(original.Data["password"]) >= 20, true))

	e.OK(first.Stop())
	e.Patch(db, `{"spec": {"members": 2}}`)
	e.startOperator()
	e.awaitCondition("Ready")
	e.OK(harness.Equal("the Secret's version after a restart", harness.Get[*corev1.Secret](e, e.key).ResourceVersion, original.ResourceVersion))

	// A lost password is replaced, and the primary restarts to take up the new one.
	primary := harness.List[*corev1.Pod](e)[0]
	e.Delete(original)
	e.OK(harness.Equal("the password is the old one", slices.Equal(awaitSuccessor(e, original).Data["password"], original.Data["password"]), false))
	e.Eventually(func() error {
		pods := harness.List[*corev1.Pod](e)
		return harness.Equal("the primary has restarted", len(pods) == 2 && pods[0].UID != primary.UID, true)
	})
}

func testSettings(e *env) {
	e.startOperator()
	conf := &corev1.ConfigMap{ObjectMeta: e.Meta("tuning"), Data: map[string]string{"work_mem": "16MB"}}
	harness.Create(e, conf)
	e.createDatabase(v1.DatabaseSpec{Config: conf.Name})
	hasArgs := func(want string) {
		e.Helper()
		harness.Await(e, e.key, func(sts *appsv1.StatefulSet) error {
			return harness.Equal("arguments", strings.Join(sts.Spec.Template.Spec.Containers[0].Args, " "), want)
		})
	}
	hasArgs("-c work_mem=16MB")
	e.Patch(conf, `{"data": {"cluster_name": "$(PGPASSWORD)"}}`)
	hasArgs("-c cluster_name=$$(PGPASSWORD) -c work_mem=16MB")
	e.Patch(conf, `{"data": null}`)
	hasArgs("")
}

// readsAs checks what kstatus and "kubectl wait --for=condition=Ready" make of db.
func (e *env) readsAs(db *v1.Database, want kstatus.Status) {
	e.Helper()
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(db)
	e.OK(err)
	result, err := kstatus.Compute(&unstructured.Unstructured{Object: content})
	e.OK(err)
	e.OK(harness.Equal("kstatus", result.Status, want))
	e.OK(harness.Equal("kubectl wait returns", holds(db, "Ready"), want == kstatus.CurrentStatus))
}

func testConditions(e *env) {
	e.readsAs(e.createDatabase(v1.DatabaseSpec{Config: "tuning"}), kstatus.InProgressStatus) // not yet seen

	operator := e.startOperator()
	db := e.awaitCondition("Blocked")
	e.readsAs(db, kstatus.InProgressStatus)
	if message := meta.FindStatusCondition(db.Status.Conditions, "Blocked").Message; !strings.Contains(message, "tuning") {
		e.Errorf("%q does not name the missing ConfigMap", message)
	}

	outage := operator.Always(faults.Match{Verb: faults.Write, Resource: "services"}, faults.Fail(http.StatusInternalServerError))
	harness.Create(e, &corev1.ConfigMap{ObjectMeta: e.Meta("tuning")})
	e.readsAs(e.awaitCondition("Degraded"), kstatus.InProgressStatus)

	noPods := &corev1.ResourceQuota{ObjectMeta: e.Meta("no-pods")}
	noPods.Spec.Hard = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}
	harness.Create(e, noPods)
	e.Eventually(func() error {
		return harness.Equal("limits in force", len(harness.List[*corev1.ResourceQuota](e)[0].Status.Hard), 1)
	})
	outage.Lift()
	e.readsAs(e.awaitCondition("Progressing"), kstatus.InProgressStatus)

	e.Delete(noPods)
	e.readsAs(e.awaitCondition("Ready"), kstatus.CurrentStatus)

	e.Patch(db, `{"spec": {"members": 2}}`)
	e.readsAs(db, kstatus.InProgressStatus) // Ready is true, but of the old spec
	e.readsAs(e.awaitCondition("Ready"), kstatus.CurrentStatus)
}

func testStalled(e *env) {
	// An earlier release of the operator might have left a StatefulSet with another selector.
	db := e.createDatabase(v1.DatabaseSpec{})
	old := &appsv1.StatefulSet{ObjectMeta: e.Meta(db.Name)}
	old.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(db, v1.GroupVersion().WithKind("Database"))}
	old.Spec.Replicas = new(int32(0))
	old.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "old"}}
	old.Spec.Template.Labels = old.Spec.Selector.MatchLabels
	old.Spec.Template.Spec.Containers = []corev1.Container{{Name: "postgres", Image: "postgres"}}
	harness.Create(e, old)

	e.startOperator()
	e.readsAs(e.awaitCondition("Stalled"), kstatus.FailedStatus)
	e.Delete(old)
	e.readsAs(e.awaitCondition("Ready"), kstatus.CurrentStatus)
}

func testSchema(e *env) {
	db := e.createDatabase(v1.DatabaseSpec{})
	if got := db.Spec; got.Members != 1 || got.Version != "17.6" || got.Storage.String() != "1Gi" {
		e.Errorf("the defaults are %+v", got)
	}
	e.Patch(db, `{"spec": {"storage": "1024Mi"}}`) // the same size

	for spec, want := range map[string]string{
		`{"members": 0}`:     "spec.members",
		`{"members": 6}`:     "spec.members",
		`{"version": "9.6"}`: "spec.version",
		`{"storage": "2Gi"}`: "cannot change",
		`{"storage": 10}`:    "at least 1Gi",
		`{"config": "a/b"}`:  "spec.config",
	} {
		e.refused(spec, e.TryPatch(db, `{"spec": `+spec+`}`), want)
	}
	for _, name := range []string{"1st", "a.b", strings.Repeat("a", 53)} {
		e.refused(name, e.User.Create(e.Context(), &v1.Database{ObjectMeta: e.Meta(name)}), "must start with a letter")
	}
}
