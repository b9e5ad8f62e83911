package build

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/test/harness"
)

func chartOf(t *testing.T, r *Release) (dir string) {
	dir = t.TempDir() + "/" + r.project.Name
	harness.Must(t, r.WriteChart(dir))
	return dir
}

func render(t *testing.T, chart, release, namespace, values string) []manifest.Object {
	t.Helper()
	text := run(t, "helm", "template", release, chart, "--namespace", namespace, "--values", writeFile(t, t.TempDir(), "values.yaml", values))
	return must(manifest.Parse("the rendered chart", []byte(text)))(t)
}

// rights returns the rules that objects bind, by namespace.
func rights(t *testing.T, objects []manifest.Object) map[string][]rbacv1.PolicyRule {
	rules := map[string][]rbacv1.PolicyRule{}
	for _, binding := range objects {
		if !strings.HasSuffix(binding.GetKind(), "RoleBinding") {
			continue
		}
		i := slices.IndexFunc(objects, func(o manifest.Object) bool {
			ref := at(binding.Object, "roleRef")
			return o.GetKind() == ref["kind"] && o.GetName() == ref["name"] && o.GetNamespace() == binding.GetNamespace()
		})
		if i < 0 {
			t.Fatalf("the binding %s has no role", binding.GetName())
		}
		var role rbacv1.Role
		harness.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(objects[i].Object, &role))
		rules[role.Namespace] = append(rules[role.Namespace], role.Rules...)
	}
	return rules
}

func TestTheChartHoldsWhatTheBaseDoes(t *testing.T) {
	t.Parallel()
	confined := awkward(t).project
	confined.Namespaces = []string{"a", "b"}
	for _, r := range []*Release{database(t), awkward(t), tiny(t, exampleImage), releaseOf(t, confined, exampleImage)} {
		p, chart := r.project, chartOf(t, r)
		run(t, "helm", "lint", "--strict", chart)
		base, got := must(manifest.Parse("the base", must(r.Installer())(t)))(t), render(t, chart, p.Name, p.Namespace, "")
		for _, want := range base {
			if kind := want.GetKind(); kind == "Namespace" || strings.Contains(kind, "Role") || p.Namespaces != nil && strings.Contains(kind, "Webhook") {
				continue
			}
			i := slices.IndexFunc(got, func(o manifest.Object) bool { return o.GetKind() == want.GetKind() && o.GetName() == want.GetName() })
			if i < 0 {
				t.Fatalf("%s lacks the %s %s", p.Name, want.GetKind(), want.GetName())
			}
			if got, want := common(t, got[i]), common(t, want); got != want {
				t.Errorf("got:\n%s\nwant:\n%s", got, want)
			}
		}
		gotRights, wantRights := rights(t, got), rights(t, base)
		harness.Must(t, harness.Equal("namespaces with rights", len(gotRights), len(wantRights)))
		for namespace, want := range wantRights {
			_, missing := rbacvalidation.Covers(gotRights[namespace], want)
			_, extra := rbacvalidation.Covers(want, gotRights[namespace])
			if len(missing)+len(extra) > 0 {
				t.Errorf("in %q, %s lacks %v and adds %v", namespace, p.Name, missing, extra)
			}
		}
	}
}

// common returns an object's lines, less those that only a chart has, or has in another place.
func common(t *testing.T, o manifest.Object) string {
	lines := slices.DeleteFunc(strings.Split(string(must(yaml.Marshal(o.Object))(t)), "\n"), func(line string) bool {
		return slices.ContainsFunc([]string{
			"app.kubernetes.io/", "labels:", "annotations:", "helm.sh/resource-policy: keep", "--webhook-service=", "--namespaces=", "namespaceSelector: {}",
		}, func(own string) bool { return strings.Contains(line, own) })
	})
	return strings.Join(lines, "\n")
}

func TestValuesReachTheObjects(t *testing.T) {
	t.Parallel()
	chart := chartOf(t, awkward(t))
	for values, want := range map[string][]string{
		"{}": {`"values":["kube-system","ops"]`, `"value":"230MiB"`, `"name":"blue-awkward-webhook","namespace":"ops"`, "!NetworkPolicy", "!:null", "!cert-manager"},
		"{image: {repository: a/b, tag: '1.10', digest: 'sha256:ab'}, replicas: 0}": {`"image":"a/b:1.10@sha256:ab"`, `"replicas":0`},
		"resources: {limits: {memory: 1.5Gi}}":                                      {`"value":"1382MiB"`},
		"resources: {limits: {memory: 2000000000}}":                                 {`"value":"1716MiB"`},
		"resources: {limits: {memory: null}}":                                       {"!GOMEMLIMIT"},
		"resources: null":                                                           {"!GOMEMLIMIT"},
		"extraEnv: [{name: GOMEMLIMIT, value: 1GiB}]":                               {`"env":[{"name":"GOMEMLIMIT","value":"1GiB"}]`},
		"{nodeSelector: {a: b}, tolerations: [{key: c}], affinity: {nodeAffinity: {}}, priorityClassName: 'no', topologySpreadConstraints: [{topologyKey: zone}]}": {
			`"nodeSelector":{"a":"b"}`, `"tolerations":[{"key":"c"}]`, `"nodeAffinity"`, `"priorityClassName":"no"`, `"topologySpreadConstraints":[{"topologyKey":"zone"}]`,
		},
		"{podLabels: {a: b, app.kubernetes.io/name: other}, podAnnotations: {c: '{{ d }}'}, extraArgs: [--shards=4]}": {`"a":"b"`, `!"other"`, `"c":"{{ d }}"`, `"--shards=4"]`},
		"{extraVolumes: [{name: v}], extraVolumeMounts: [{name: v}]}":                                                 {`"name":"tmp"},{"name":"v"}]`},
		"watchNamespaces: [a, '010']": {
			`"--namespaces=a,010"`, `"name":"blue-awkward:watched","namespace":"010"`, `"operator":"In","values":["a","010"]`, `"resources":["nodes"]`,
		},
		"metrics: {enabled: false}":      {"!--metrics", "!ServiceMonitor", "!awkward-metrics"},
		"metrics: {secure: false}":       {"--metrics-bind-address", "!--metrics-secure", "!bearerTokenFile"},
		"networkPolicy: {enabled: true}": {`{"from":[{"namespaceSelector":{"matchLabels":{"metrics":"enabled"}}}],"ports":[{"port":"metrics"}]},{"ports":[{"port":"webhooks"}]}`},
		"certManager: {enabled: true}": {
			`"cert-manager.io/inject-ca-from":"ops/blue-awkward-webhook"`, `"dnsNames":["blue-awkward-webhook.ops.svc"],"issuerRef":{"name":"blue-awkward-ca"},"secretName":"blue-awkward-webhook-tls"`,
			`"secret":{"secretName":"blue-awkward-webhook-tls"}`, "--webhook-cert-path=", "!mutatingwebhookconfigurations",
		},
		"certManager: {enabled: true, issuerRef: {name: ours}}": {`"issuerRef":{"name":"ours"}`, `!"kind":"Issuer"`},
		"crds: {keep: false}":    {"!resource-policy"},
		"crds: {enabled: false}": {"!CustomResourceDefinition"},
	} {
		var all strings.Builder
		for _, o := range render(t, chart, "blue", "ops", values) {
			all.Write(must(json.Marshal(o.Object))(t))
		}
		for _, text := range want {
			if text, absent := strings.CutPrefix(text, "!"); strings.Contains(all.String(), text) == absent {
				t.Errorf("with %s, the chart should hold %s: %t", values, text, !absent)
			}
		}
	}
	for _, mistake := range []string{"replica=3", "replicas=many", "watchNamespaces=a", "watchNamespaces={A}", "crds.keep=null"} {
		_, err := try(t, "helm", "template", "blue", chart, "--set", mistake)
		harness.Fails(t, err, "schema")
	}
}

func TestAnyReleaseNameGivesValidNames(t *testing.T) {
	t.Parallel()
	chart, seen := chartOf(t, awkward(t)), map[string]string{}
	for _, release := range []string{"awkward", "no", "123", "v1.2", strings.Repeat("a", 53), strings.Repeat("a", 52) + "b"} {
		for _, o := range render(t, chart, release, "vault", "{watchNamespaces: [vault], certManager: {enabled: true}, crds: {enabled: false}}") {
			if problems := validation.IsDNS1035Label(o.GetName()); o.GetKind() == "Service" && len(problems) > 0 {
				t.Errorf("%s: the Service %s: %s", release, o.GetName(), problems)
			}
			id := fmt.Sprint(o.GetKind(), " ", o.GetNamespace(), "/", o.GetName())
			if seen[id] != "" {
				t.Errorf("both %s and %s have the %s", seen[id], release, id)
			}
			seen[id] = release
		}
	}
}
