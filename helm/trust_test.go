package helm_test

import (
	"testing"

	release "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/helm/record"
	"github.com/settle-k8s/settle/test/harness"
)

const withRandomRole = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: {{ .Release.Namespace }}, labels: {id: a{{ randNumeric 12 }}}}}`

func TestAnEditedRecordReachesNoFurtherThanTheChart(t *testing.T) {
	e := newEnv(t)
	edit := func(name string, change func(*record.Record)) {
		secret := harness.Get[*corev1.Secret](e, e.Key(name))
		r, _, err := record.Decode(secret)
		e.OK(err)
		change(r)
		secret.Data["release"], err = r.Encode()
		e.OK(err)
		e.OK(e.User.Update(t.Context(), secret))
	}
	added := settle.Key{Name: e.NS + "-added"}
	manifest := "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: " + added.Name + "}}"

	o := e.operate(chartOf(t, withRandomRole))
	site := e.site("app", "{}")
	e.ready("app")
	e.OK(o.Stop())
	o = e.operate(chartOf(t, withRandomRole)) // a new Chart knows nothing of earlier renders
	e.quiet(o, "app")

	edit("sh.helm.release.v1.app.v1", func(r *record.Record) { r.Manifest += "\n---\n" + manifest })
	e.history("app", "1 superseded, 2 deployed")
	e.OK(harness.Absent[*rbacv1.ClusterRole](e, e.User, added))

	e.OK(o.Stop())
	edit("sh.helm.release.v1.app.v2", func(r *record.Record) {
		r.Hooks = []*release.Hook{{Manifest: manifest, Events: []release.HookEvent{release.HookPreDelete}}}
	})
	e.Delete(site)
	e.operate(chartOf(t, withRandomRole))
	e.await("app", "Stalled", "InvalidRecord", added.Name)
	e.OK(harness.Absent[*rbacv1.ClusterRole](e, e.User, added))
}
