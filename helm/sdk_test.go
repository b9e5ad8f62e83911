package helm_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/cli/charts"
	"github.com/settle-k8s/settle/internal/cli/watches"
	"github.com/settle-k8s/settle/internal/helm/record"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// withRestarts rolls its Pods at each render.
const withRestarts = `
{{- $password := randAlphaNum 24 }}
{apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }}}, stringData: {password: {{ $password }}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: {{ .Release.Namespace }}}}
{{- if .Values.extra }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {checksum: {{ sha256sum $password }}}}
    spec:
      containers:
      - name: web
        image: {{ .Values.image | default "web" }}
        {{- if .Values.extra }}
        env: [{name: EXTRA, value: "yes"}]
        {{- end }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}}
`

// project returns the directory of an Operator SDK project, whose watches file ends with more.
func (e env) project(template, more string) string {
	dir := e.TempDir()
	e.OK(os.CopyFS(filepath.Join(dir, "app"), filesOf(template)))
	e.OK(os.WriteFile(filepath.Join(dir, "app/templates/NOTES.txt"), []byte("The password is in the notes."), 0o600))
	e.OK(os.WriteFile(filepath.Join(dir, "watches.yaml"), []byte("- group: charts.example.com\n  version: v1\n  kind: Site\n  chart: app\n"+more), 0o600))
	return dir
}

// run is "settle run".
func (e env) run(dir string) *harness.Operator {
	e.Helper()
	entries, err := watches.Read(filepath.Join(dir, "watches.yaml"), charts.Type())
	e.OK(err)
	return e.NewOperator(func(cfg *rest.Config, opts settle.Options) (*settle.Manager, error) {
		return watches.NewManager(cfg, watches.Settings{Options: opts}, entries)
	}, e.Config).Start()
}

// asSDK leaves site and its release as Operator SDK's operator would.
func (e env) asSDK(site *object, finalizer string) {
	ref, err := json.Marshal(metav1.NewControllerRef(site, siteKind))
	e.OK(err)
	const label = `"labels": {"helm.sdk.operatorframework.io/chart": "app"}`
	manager := settle.FieldManager("helm-operator")
	for _, child := range []settle.Object{
		&corev1.Secret{ObjectMeta: e.Meta("web")}, &corev1.Secret{ObjectMeta: e.Meta("sh.helm.release.v1.web.v1")},
		&appsv1.Deployment{ObjectMeta: e.Meta("web")}, &corev1.ConfigMap{ObjectMeta: e.Meta("extra")},
	} {
		e.Patch(child, fmt.Sprintf(`{"metadata": {%s, "ownerReferences": [%s]}}`, label, ref), manager)
	}
	e.Patch(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: e.NS}}, fmt.Sprintf(
		`{"metadata": {%s, "annotations": {"operator-sdk/primary-resource": "%s/web", "operator-sdk/primary-resource-type": "Site.charts.example.com"}}}`, label, e.NS), manager)
	e.Patch(site, fmt.Sprintf(`{"metadata": {"finalizers": [%q]}}`, finalizer), manager)
	e.Patch(site, fmt.Sprintf(`{"status": {"deployedRelease": {"name": "web", "manifest": %q}, "conditions": [
		{"type": "Initialized", "status": "True", "lastTransitionTime": "2024-01-01T00:00:00Z"},
		{"type": "Deployed", "status": "True", "reason": "InstallSuccessful", "message": "The password is in the notes.", "lastTransitionTime": "2024-01-01T00:00:00Z"}]}}`,
		e.secret("web", "password")), manager, settle.Subresource(site, "status"))
}

// identities changes if an object is made again, a Pod is restarted, the password changes or the hook runs.
func (e env) identities() string {
	deployment := harness.Get[*appsv1.Deployment](e, e.Key("web"))
	return fmt.Sprint(
		deployment.UID, deployment.Spec.Template.String(), len(harness.List[*appsv1.ReplicaSet](e)), harness.List[*corev1.Pod](e)[0].UID, e.secret("web", "password"),
		harness.Get[*rbacv1.ClusterRole](e, settle.Key{Name: e.NS}).UID, harness.Get[*corev1.ConfigMap](e, e.Key("hook")).UID)
}

func (e env) installWithHelm(dir string, args ...string) {
	e.helm(append([]string{"install", "web", filepath.Join(dir, "app"), "--set", "extra=true"}, args...)...)
	e.Eventually(func() error { return harness.Equal("Pods", len(harness.List[*corev1.Pod](e)), 1) })
}

func TestAReleaseOfOperatorSDKIsTakenOver(t *testing.T) {
	for status, finalizer := range map[string]string{"deployed": "helm.sdk.operatorframework.io/uninstall-release", "pending-upgrade": "uninstall-helm-release"} {
		t.Run(status, func(t *testing.T) {
			e := newEnv(t)
			dir := e.project(withRestarts, "  overrideValues:\n    image: 'web:{{ \"$UNSET_IN_THIS_TEST\" | default 2 }}'\n")
			e.installWithHelm(dir, "--server-side=false", "--set", "image=web:2")
			site := e.site("web", "{extra: true, image: overridden}")
			e.asSDK(site, finalizer)
			secret := harness.Get[*corev1.Secret](e, e.Key("sh.helm.release.v1.web.v1"))
			e.Patch(secret, fmt.Sprintf(`{"metadata": {"labels": {"status": %q}}, "data": {"release": %s}}`, status, withStatus(e, secret, status)), settle.FieldManager("helm-operator"))
			before := e.identities()

			o := e.run(dir)
			e.ready("web")
			site = e.await("web", "Deployed", "True", "Successful")
			e.OK(is(site, "Initialized", "True"))
			e.history("web", "1 deployed")
			e.OK(cmp.Or(harness.Equal("identities", e.identities(), before), harness.Equal("deletions", len(o.Requests(faults.Match{Verb: "delete"})), 0)))
			if text := fmt.Sprint(site.Object["status"]); strings.Contains(text, e.secret("web", "password")) || strings.Contains(text, "notes") || !strings.Contains(text, "name:web revision:1") {
				t.Errorf("the status must have the name and the revision, and nothing of the manifest or the notes: %s", text)
			}

			e.Patch(site, `{"spec": {"extra": false}}`)
			site = e.await("web", "Deployed", "True", "UpgradeSuccessful")
			e.OK(harness.Equal("variables", len(harness.Get[*appsv1.Deployment](e, e.Key("web")).Spec.Template.Spec.Containers[0].Env), 0))
			e.OK(harness.Absent[*corev1.ConfigMap](e, e.User, e.Key("extra")))
			e.OK(harness.Equal("finalizers", fmt.Sprint(site.GetFinalizers()), "[helm.sdk.operatorframework.io/uninstall-release]"))
			e.Delete(site)
			e.gone(site)
			e.OK(harness.Absent[*rbacv1.ClusterRole](e, e.User, settle.Key{Name: e.NS}))
		})
	}
}

// withStatus returns as JSON the data of a record of Helm's, with another status.
func withStatus(e env, secret *corev1.Secret, status string) []byte {
	r, _, err := record.Decode(secret)
	e.OK(err)
	e.OK(json.Unmarshal(fmt.Appendf(nil, "%q", status), &r.Info.Status))
	text, err := json.Marshal(r.Release)
	e.OK(err)
	for range 2 { // once for Helm, and once for the Secret
		text, err = json.Marshal(text)
		e.OK(err)
		text = text[1 : len(text)-1]
	}
	return fmt.Appendf(nil, "%q", text)
}

func TestAnObjectThatWasDeletedBetweenOperatorsIsUninstalled(t *testing.T) {
	e := newEnv(t)
	dir := e.project(withRestarts, "")
	e.installWithHelm(dir)
	site := e.site("web", "{extra: true}")
	e.asSDK(site, "uninstall-helm-release")
	e.Delete(site)
	e.run(dir)
	e.gone(site)
	e.OK(harness.Absent[*rbacv1.ClusterRole](e, e.User, settle.Key{Name: e.NS}))
}

func TestAReleaseOfHelmIsTakenOverOnlyOnRequest(t *testing.T) {
	e := newEnv(t)
	dir := e.project(withRestarts, "")
	e.installWithHelm(dir)
	before := e.identities()
	e.run(dir)
	site := e.site("web", "{extra: true}")
	e.await("web", "Blocked", "NotOwned", "adopt")
	e.await("web", "Irreconcilable", "True", "ReconcileError")
	e.Delete(site)
	e.gone(site)

	e.Patch(e.site("web", "{extra: true}"), `{"metadata": {"annotations": {"settle-k8s.github.io/helm-adopt": "true"}}}`)
	e.ready("web")
	e.history("web", "1 deployed")
	e.OK(harness.Equal("identities", e.identities(), before))
}

func TestTheSDKsAnnotationsSelectorAndConditions(t *testing.T) {
	e := newEnv(t)
	e.run(e.project(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}}, immutable: true, data: {size: "{{ .Values.size }}"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade}}}
`, "  selector: {matchLabels: {tier: ours}}\n"))
	other, site := e.site("other", "{}"), e.site("web", "{size: 1}")
	e.Patch(other, `{"metadata": {"finalizers": ["helm.sdk.operatorframework.io/uninstall-release"]}}`)
	annotate := func(name, value string) {
		e.Patch(site, fmt.Sprintf(`{"metadata": {"labels": {"tier": "ours"}, "annotations": {"helm.sdk.operatorframework.io/%s": %s}}}`, name, value))
	}
	annotate("upgrade-disable-hooks", `"true"`)
	e.await("web", "Deployed", "True", "InstallSuccessful")
	e.Patch(site, `{"spec": {"size": 2}}`)
	e.await("web", "ReleaseFailed", "True", "UpgradeError", "immutable")

	annotate("upgrade-forse", `"true"`)
	e.await("web", "Stalled", "InvalidAnnotation", "upgrade-forse")
	annotate("upgrade-forse", "null")
	annotate("upgrade-force", `"true"`)
	site = e.await("web", "Deployed", "True", "UpgradeSuccessful")
	e.OK(harness.Says(is(site, "ReleaseFailed"), "is not for generation"))
	e.OK(harness.Absent[*corev1.ConfigMap](e, e.User, e.Key("hook")))
	e.OK(harness.Equal("another operator's object", harness.Get[*object](e, e.Key("other"), settle.OfKind(siteKind)).GetResourceVersion(), other.GetResourceVersion()))
}
