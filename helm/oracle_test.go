package helm_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

func TestTheChartFromHelmCreate(t *testing.T) {
	e := newEnv(t)
	dir := filepath.Join(t.TempDir(), "web")
	e.helm("create", dir)
	e.helm("package", dir, "--destination", dir)
	chart := e.load(filepath.Join(dir, "web-0.1.0.tgz"))
	o := e.operate(chart)
	site := e.site("web", "{}")
	e.ready("web")
	e.OK(harness.Equal("available", harness.Get[*appsv1.Deployment](e, e.Key("web")).Status.AvailableReplicas, 1))

	e.Patch(site, `{"spec": {"replicaCount": 2, "serviceAccount": {"create": false}}}`)
	e.ready("web")
	deployment := harness.Get[*appsv1.Deployment](e, e.Key("web"))
	e.OK(harness.Equal("updated", deployment.Status.UpdatedReplicas, 2))
	e.OK(harness.Absent[*corev1.ServiceAccount](e, e.User, e.Key("web")))
	e.OK(harness.Says(e.helm("list"), "deployed", "web-0.1.0"))
	e.OK(harness.Says(e.helm("history", "web"), "superseded", "Install complete", "Upgrade complete"))
	e.OK(harness.Says(e.helm("get", "values", "web"), "replicaCount: 2"))
	e.OK(harness.Says(e.helm("get", "manifest", "web"), "# Source: web/templates/deployment.yaml", "replicas: 2"))

	e.Delete(&corev1.Service{ObjectMeta: e.Meta("web")})
	// This drift starts no rollout, whose status could still be changing after the restart below.
	e.Patch(deployment, `{"metadata": {"labels": {"app.kubernetes.io/name": "other"}}, "spec": {"revisionHistoryLimit": 1}}`)
	harness.Await[*corev1.Service](e, e.Key("web"), nil)
	harness.Await(e, e.Key("web"), func(d *appsv1.Deployment) error {
		return cmp.Or(harness.Equal("name", d.Labels["app.kubernetes.io/name"], "web"), harness.Equal("limit", *d.Spec.RevisionHistoryLimit, 1), harness.Equal("seen", d.Status.ObservedGeneration, d.Generation))
	})
	e.ready("web")
	e.OK(o.Stop())
	o = e.operate(chart)
	e.quiet(o, "web")
	e.OK(harness.Equal("reads of an old record", len(o.Requests(faults.Match{Name: "sh.helm.release.v1.web.v1"})), 0))
	e.history("web", "1 superseded, 2 deployed")

	e.Delete(site)
	e.gone(site)
	e.history("web", "")
	e.OK(harness.Absent[*appsv1.Deployment](e, e.User, e.Key("web")))
}

// objects returns as text what a release can have made, less what differs between any two installations.
func (e env) objects() map[string]string {
	all := map[string]string{}
	for _, text := range []string{
		"ConfigMap.v1.", "Secret.v1.", "ServiceAccount.v1.", "Deployment.v1.apps", "Job.v1.batch", "Ingress.v1.networking.k8s.io",
		"Shelf.v1.shop.example.com", "ClusterRole.v1.rbac.authorization.k8s.io",
	} {
		kind, _ := schema.ParseKindArg(text)
		objects, err := settle.List[*object](e.Context(), e.User, settle.OfKind(*kind))
		e.OK(err)
		for _, obj := range objects {
			if obj.GetNamespace() != e.NS && !strings.HasPrefix(obj.GetName(), e.NS) || obj.GetLabels()["owner"] == "helm" || obj.GetName() == "kube-root-ca.crt" {
				continue
			}
			labels, annotations := map[string]string{}, map[string]string{}
			maps.Copy(labels, obj.GetLabels())
			maps.Copy(annotations, obj.GetAnnotations())
			isOurs := func(key, _ string) bool { return strings.Contains(key, owner.Domain) }
			maps.DeleteFunc(labels, isOurs)
			maps.DeleteFunc(annotations, isOurs)
			name := strings.ReplaceAll(kind.Kind+" "+obj.GetName(), e.NS, "NAMESPACE")
			obj.Object["metadata"] = map[string]any{"labels": labels, "annotations": annotations}
			unstructured.RemoveNestedField(obj.Object, "status")
			content, err := yaml.Marshal(obj.Object)
			e.OK(err)
			all[name] = strings.ReplaceAll(string(content), e.NS, "NAMESPACE")
		}
	}
	return all
}

func TestObjectsEqualThoseOfHelm(t *testing.T) {
	ours := newEnv(t)
	theirs := env{harness.New(t, ours.Config, harness.Options{})}
	for _, e := range []env{ours, theirs} {
		harness.Create(e, &corev1.ConfigMap{ObjectMeta: e.Meta("site"), Data: map[string]string{"region": "north"}})
	}
	same := func(step string, least int, leftovers ...string) {
		t.Helper()
		got, want := ours.objects(), theirs.objects()
		for _, name := range leftovers {
			delete(got, name)
			delete(want, name)
		}
		if len(want) < least {
			t.Fatalf("after %s Helm has only %v", step, slices.Collect(maps.Keys(want)))
		}
		for _, name := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want))) {
			if got[name] != want[name] {
				t.Fatalf("after %s, %s is:\n%s\nand under Helm:\n%s", step, name, got[name], want[name])
			}
		}
	}
	ours.operate(ours.load("testdata/shop"))
	var site *object
	for i, values := range []string{
		`{"replicas": 1}`,
		`{"replicas": 0, "tags": {"extras": true}, "global": {"team": "sales"}, "ingress": {"enabled": true}, "greeting": "{{ .Chart.Name | upper }}", "settings": {"currency": "GBP"}}`,
		`{"replicas": 0, "cache": {"enabled": false}, "cacheService": {"port": 1}}`,
	} {
		if i == 0 {
			site = ours.site("shop", values) // first, so that it is settle that installs the CRDs
		} else {
			ours.OK(ours.User.Patch(t.Context(), site, "application/json-patch+json", fmt.Appendf(nil, `[{"op": "replace", "path": "/spec", "value": %s}]`, values)))
		}
		ours.ready("shop")
		file := filepath.Join(t.TempDir(), "values.json")
		theirs.OK(os.WriteFile(file, []byte(values), 0o600))
		theirs.helm("upgrade", "--install", "shop", "./testdata/shop", "--values", file)
		same(values, 10)
		if i == 1 {
			for _, part := range []string{"manifest", "notes", "values", "hooks"} {
				get := func(e env) string { // releases of Helm differ in blank lines
					return regexp.MustCompile(`\n+`).ReplaceAllString(strings.ReplaceAll(e.helm("get", part, "shop"), e.NS, "NAMESPACE"), "\n")
				}
				ours.OK(harness.Equal("helm get "+part, get(ours), get(theirs)))
			}
		}
	}

	ours.Patch(site, `{"spec": {"replicas": -1}}`)
	ours.await("shop", "Stalled", "RenderFailed", "/replicas", "minimum")
	ours.Delete(site)
	ours.gone(site)
	theirs.helm("uninstall", "shop")
	same("uninstalling", 3, "ConfigMap shop-schema", "ConfigMap shop-announced") // Helm leaves hooks behind
	harness.AwaitGone[*corev1.ConfigMap](ours, ours.Key("shop-schema"))
	ours.OK(harness.Equal("owners of what is kept", len(harness.Get[*corev1.Secret](ours, ours.Key("shop-orders")).OwnerReferences), 0))
}
