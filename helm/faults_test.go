package helm_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

const withPassword = `
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData:
  password: {{ randAlphaNum 24 }}
  token: {{ dig "data" "token" (uuidv4 | b64enc) (lookup "v1" "Secret" .Release.Namespace .Release.Name) | b64dec }}
  region: {{ dig "data" "region" "nowhere" (lookup "v1" "ConfigMap" .Release.Namespace "site") }}
  size: {{ .Values.size | default 1 | quote }}
`

func (e env) secret(name, key string) string {
	e.Helper()
	return string(harness.Await[*corev1.Secret](e, e.Key(name), nil).Data[key])
}

func TestRandomValuesChangeOnlyWithAnInput(t *testing.T) {
	e, chart := newEnv(t), chartOf(t, withPassword)
	config := harness.Create(e, &corev1.ConfigMap{ObjectMeta: e.Meta("site"), Data: map[string]string{"region": "north"}})
	o := e.operate(chart)
	e.site("db", "{}")
	e.ready("db")
	password, token := e.secret("db", "password"), e.secret("db", "token")
	for range 2 {
		e.OK(o.Stop())
		o = e.operate(chart)
		e.quiet(o, "db")
	}
	e.Delete(&corev1.Secret{ObjectMeta: e.Meta("db")})
	e.OK(harness.Equal("the repaired password", e.secret("db", "password"), password))

	record := harness.Get[*corev1.Secret](e, e.Key("sh.helm.release.v1.db.v1"))
	e.Patch(config, `{"data": {"unused": "1"}}`)
	harness.Await(e, settle.KeyOf(record), func(now *corev1.Secret) error {
		return harness.Equal("the lookup is noted", now.ResourceVersion != record.ResourceVersion, true)
	})
	e.history("db", "1 deployed")
	e.OK(harness.Equal("password", e.secret("db", "password"), password))

	e.Patch(config, `{"data": {"region": "south"}}`)
	e.history("db", "1 superseded, 2 deployed")
	e.OK(cmp.Or(harness.Equal("region", e.secret("db", "region"), "south"), harness.Equal("token", e.secret("db", "token"), token)))
}

const withService = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  ports:
  - port: {{ required "a port is needed" .Values.port }}
{{- if .Values.old }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: old}}
{{- end }}
`

func TestAFailureDeletesNothingAndSaysWhy(t *testing.T) {
	e := newEnv(t)
	o := e.operate(chartOf(t, withService))
	site := e.site("app", "{port: 70000, old: true}")
	e.await("app", "Stalled", "Invalid", "Service", "must be between 1 and 65535")
	e.history("app", "1 failed")
	claim := harness.Get[*corev1.PersistentVolumeClaim](e, e.Key("data"))
	e.OK(harness.Equal("the first write, which adds the finalizer", o.Writes()[0].Resource, "sites"))

	e.Patch(site, `{"spec": {"port": 80}}`)
	e.history("app", "1 superseded, 2 deployed")
	e.Patch(site, `{"spec": {"port": 70000, "old": false}}`)
	e.await("app", "Stalled", "must be between 1 and 65535")
	for range 3 {
		e.OK(o.Wake("site", e.Key("app")))
		e.history("app", "1 superseded, 2 deployed, 3 failed")
	}
	e.Patch(site, `{"spec": {"port": null}}`)
	e.await("app", "Stalled", "RenderFailed", "app/templates/all.yaml:12", "a port is needed")
	harness.Get[*corev1.ConfigMap](e, e.Key("old"))
	e.OK(harness.Equal("deletions", len(o.Requests(faults.Match{Verb: "delete"})), 0))

	e.Patch(site, `{"spec": {"port": 81}}`)
	e.history("app", "1 superseded, 2 superseded, 3 superseded, 4 deployed")
	e.OK(harness.Absent[*corev1.ConfigMap](e, e.User, e.Key("old")))
	e.OK(harness.Equal("the claim", harness.Get[*corev1.PersistentVolumeClaim](e, e.Key("data")).UID, claim.UID))

	// What was deployed is still repaired while the spec does not render.
	e.Patch(site, `{"spec": {"port": null}}`)
	e.await("app", "Stalled", "RenderFailed")
	e.Delete(&corev1.Service{ObjectMeta: e.Meta("web")})
	harness.Await[*corev1.Service](e, e.Key("web"), nil)
}

func TestHistoryIsBounded(t *testing.T) {
	e := newEnv(t)
	e.operate(chartOf(t, `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: {{ .Values.port }}}]}}`))
	site := e.site("app", "{port: 80}")
	e.ready("app")
	for i := range 11 {
		e.Patch(site, fmt.Sprintf(`{"spec": {"port": %d}}`, 70000+i))
		e.await("app", "Stalled", strconv.Itoa(70000+i))
	}
	e.history("app", "1 deployed, 10 failed, 11 failed, 12 failed, 4 failed, 5 failed, 6 failed, 7 failed, 8 failed, 9 failed")
}

func TestReadyComesFromTheChildren(t *testing.T) {
	e := newEnv(t)
	e.operate(chartOf(t, `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {nodeSelector: {{ toJson .Values.nodes }}, containers: [{name: web, image: web}]}
`))
	site := e.site("app", "{nodes: {disk: none}}")
	e.history("app", "1 deployed")
	e.await("app", "Ready", "False", "ChildNotReady", "Deployment")
	e.Patch(site, `{"spec": {"nodes": null}}`)
	e.ready("app")
	e.OK(harness.Equal("available", harness.Get[*appsv1.Deployment](e, e.Key("web")).Status.AvailableReplicas, 1))
}

const withClusterRole = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: {{ .Release.Namespace }}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: near}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}
`

func TestChildrenWithoutAReferenceWakeTheirOwner(t *testing.T) {
	e := newEnv(t)
	e.operate(chartOf(t, withClusterRole))
	site := e.site("app", "{}")
	e.ready("app")
	e.Delete(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: e.NS}})
	harness.Await[*rbacv1.ClusterRole](e, settle.Key{Name: e.NS}, nil)
	e.Delete(&corev1.ConfigMap{ObjectMeta: e.Meta("kept")})
	kept := harness.Await[*corev1.ConfigMap](e, e.Key("kept"), nil)

	e.Delete(site)
	e.gone(site)
	e.OK(harness.Absent[*rbacv1.ClusterRole](e, e.User, settle.Key{Name: e.NS}))
	site = e.site("app", "{}")
	e.ready("app")
	e.OK(harness.Equal("what was kept", harness.Get[*corev1.ConfigMap](e, e.Key("kept")).UID, kept.UID))

	e.OK(e.User.Delete(t.Context(), site, settle.Propagation(metav1.DeletePropagationOrphan)))
	e.gone(site)
	harness.Get[*rbacv1.ClusterRole](e, settle.Key{Name: e.NS})
	harness.Get[*corev1.ConfigMap](e, e.Key("near"))
	e.history("app", "1 deployed")
}

func TestATenantsSpecHarmsOnlyItsOwnObject(t *testing.T) {
	e := newEnv(t)
	harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("other"), StringData: map[string]string{"key": "not-for-tenants"}})
	o := e.operate(chartOf(t, `
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  plain: {{ .Values.plain | quote }}
  text: {{ tpl (.Values.text | default "") . | quote }}
  noise: {{ randBytes (int (.Values.noise | default 1)) | quote }}
`))
	for name, c := range map[string][]string{
		"loop":                  {`{text: "{{ range 9000000000 }}` + strings.Repeat("a", 999) + `{{ end }}"}`, "RenderTooLarge", "app/templates/all.yaml:7"},
		"secret":                {`{text: '{{ lookup "v1" "Secret" .Release.Namespace "other" }}'}`, "RenderFailed", "may not call lookup"},
		"record":                {`{noise: 700000}`, "ReleaseTooLarge"},
		strings.Repeat("n", 54): {`{}`, "at most 53"},
	} {
		site := e.site(name, c[0])
		e.await(name, "Stalled", c[1:]...)
		e.OK(harness.Absent[*corev1.ConfigMap](e, e.User, e.Key(name)))
		e.Delete(site)
		e.gone(site)
	}
	e.site("good", `{plain: '{{ env "HOME" }}'}`)
	e.ready("good")
	e.OK(harness.Equal("text", harness.Get[*corev1.ConfigMap](e, e.Key("good")).Data["plain"], `{{ env "HOME" }}`))
	e.OK(harness.Equal("requests for OpenAPI", slices.ContainsFunc(o.Requests(faults.Match{}), func(r faults.Request) bool { return strings.Contains(fmt.Sprint(r), "openapi") }), false))
}

func TestADryRunStoresNothing(t *testing.T) {
	e := newEnv(t)
	o := e.operate(chartOf(t, withHooks), func(o *settle.Options) { o.DryRun = true })
	e.site("app", "{}")
	o.AwaitLog("sh.helm.release.v1.app.v1", "app-migrate", "app-config", "app-announce")
	e.history("app", "")
	e.OK(harness.Equal("Jobs", len(harness.List[*batchv1.Job](e)), 0))
}
