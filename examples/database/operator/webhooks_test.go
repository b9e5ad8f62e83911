package operator_test

import (
	"bytes"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/api/v1alpha1"
	"github.com/settle-k8s/settle/test/harness"
)

func testAdmission(e *env) {
	db := e.createDatabase(v1.DatabaseSpec{Members: 3, Version: "16"})
	e.OK(harness.Equal("the completed version", db.Spec.Version, "16.10"))
	for spec, want := range map[string]string{
		`{"version": "16.9"}`:                    "cannot downgrade",
		`{"version": "17"}`:                      "major version cannot change",
		`{"restore": {"database": "other"}}`:     "spec.restore: Forbidden",
		`{"backup": {"schedule": "nightly"}}`:    "spec.backup.schedule",
		`{"backup": {"schedule": "TZ=UTC"}}`:     "in UTC",
		`{"backup": {"schedule": "0 0 30 2 *"}}`: "never comes",
	} {
		e.refused(spec, e.TryPatch(db, `{"spec": `+spec+`}`), want)
	}

	db.Status.Version = "16.11"
	e.OK(e.User.Update(e.Context(), db, settle.Subresource(db, "status")))
	e.Patch(db, `{"spec": {"version": "16.12"}}`)
	e.Patch(db, `{"spec": {"version": "16"}}`)
	e.OK(harness.Equal("the version once an upgrade is called off", db.Spec.Version, "16.11"))

	var warnings bytes.Buffer
	cfg := rest.CopyConfig(e.Config)
	cfg.WarningHandler = rest.NewWarningWriter(&warnings, rest.WarningWriterOptions{})
	_, err := dynamic.NewForConfigOrDie(cfg).Resource(v1.GroupVersion().WithResource("databases")).Namespace(db.Namespace).
		Patch(e.Context(), db.Name, types.MergePatchType, []byte(`{"spec": {"members": 2}}`), metav1.PatchOptions{})
	e.OK(err)
	e.OK(harness.Equal("warnings", warnings.String(), "Warning: scaling down deletes the volume data-db-2\n"))
}

func testVersions(e *env) {
	old := &v1alpha1.Database{ObjectMeta: e.Meta(e.key.Name), Spec: v1alpha1.DatabaseSpec{Replicas: 1, Major: 16}}
	harness.Create(e, old)
	e.OK(harness.Equal("the completed minor", *old.Spec.Minor, 10))
	db := harness.Get[*v1.Database](e, e.key)
	e.OK(harness.Equal("spec.members", db.Spec.Members, 2))
	e.OK(harness.Equal("spec.version", db.Spec.Version, "16.10"))

	// A client of the old version writes over fields that it does not know, and a checkpoint.
	e.Patch(db, `{"spec": {"backup": {"schedule": "@daily"}}}`)
	failover := v1.Failover{Step: v1.Fencing, To: 1}
	db.Status.Failover = new(failover)
	e.OK(e.User.Update(e.Context(), db, settle.Subresource(db, "status")))
	old = harness.Get[*v1alpha1.Database](e, e.key)
	old.Spec.Replicas, old.Status = 2, v1.DatabaseStatus{}
	e.OK(e.User.Update(e.Context(), old))
	db = harness.Get[*v1.Database](e, e.key)
	e.OK(harness.Equal("spec.members", db.Spec.Members, 3))
	e.OK(harness.Equal("spec.backup.schedule", db.Spec.Backup.Schedule, "@daily"))
	e.OK(harness.Equal("status.failover", *db.Status.Failover, failover))
	e.OK(harness.Equal("annotations", len(db.Annotations), 0))

	e.refused("a downgrade", e.TryPatch(old, `{"spec": {"minor": 9}}`), "cannot downgrade")
	annotate := func(json string) error {
		return e.User.Edit(e.Context(), old, func() error { old.Annotations["db.example.com/v1-spec"] = json; return nil })
	}
	e.refused("a bad value in the annotation", annotate(`{"backup": {"keep": -1}}`), "spec.backup.keep")
	e.refused("a name twice in the annotation", annotate(`{"migrations": [{"name": "a", "sql": ";"}, {"name": "a", "sql": ";"}]}`), "spec.migrations[1].name")
	e.refused("no name in the annotation", annotate(`{"migrations": [{"sql": ";"}]}`), "needs a name")
	if err := annotate("{"); err == nil || !strings.Contains(err.Error(), "is damaged") {
		e.Errorf("a damaged annotation: got %v", err)
	}
}
