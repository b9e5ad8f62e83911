package helm_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/helm"
	"github.com/settle-k8s/settle/internal/dev/controlplane"
	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/engine/status"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

type object = unstructured.Unstructured

var (
	cluster  = harness.Share(devcluster.Options{}, "testdata/sites.yaml")
	siteKind = schema.GroupVersionKind{Group: "charts.example.com", Version: "v1", Kind: "Site"}
)

func TestMain(m *testing.M) { harness.Main(m, cluster) }

// An env is a namespace on the real server.
type env struct{ *harness.Env }

func newEnv(t *testing.T) env {
	cfg := cluster.Get(t).Config()
	t.Parallel()
	return env{harness.New(t, cfg, harness.Options{})}
}

// chartOf returns a chart with one template.
func chartOf(t testing.TB, template string) *helm.Chart {
	t.Helper()
	chart, err := helm.LoadFS(filesOf(template), ".")
	harness.Must(t, err)
	return chart
}

func filesOf(template string) fstest.MapFS {
	return fstest.MapFS{"Chart.yaml": {Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}")}, "templates/all.yaml": {Data: []byte(template)}}
}

func controllerOf(chart *helm.Chart) settle.Controller[*object] {
	release := func(site *object) helm.Release {
		return helm.Release{Chart: chart, Name: site.GetName(), Values: site.Object["spec"], Trigger: site.GetAnnotations()["trigger"]}
	}
	return settle.Controller[*object]{
		Name: "site", Kind: siteKind, OwnsAny: true, Conditions: func(*object) *[]metav1.Condition { return nil },
		Reconcile: func(ctx context.Context, p *settle.Pass, site *object) error {
			err := helm.Ensure(ctx, p, release(site))
			_ = p.Prune(ctx) // whatever the result, which is the hardest case
			return err
		},
		Finalize: func(ctx context.Context, p *settle.Pass, site *object) error {
			return helm.Uninstall(ctx, p, release(site))
		},
	}
}

func (e env) operate(chart *helm.Chart, changes ...func(*settle.Options)) *harness.Operator {
	e.Helper()
	o := e.NewOperator(settle.NewManager, e.Config, changes...)
	e.OK(settle.Register(o.Manager, controllerOf(chart)))
	return o.Start()
}

func siteManifest(name, spec string) string {
	return fmt.Sprintf("{apiVersion: charts.example.com/v1, kind: Site, metadata: {name: %s}, spec: %s}", name, spec)
}

func (e env) site(name, spec string) *object {
	e.Helper()
	objects, err := manifest.Parse("site.yaml", []byte(siteManifest(name, spec)))
	e.OK(err)
	objects[0].SetNamespace(e.NS)
	return harness.Create(e, objects[0].Unstructured)
}

// is returns an error unless a condition is for the site's generation, and says each of the phrases.
func is(site *object, conditionType string, phrases ...string) error {
	conditions, err := status.UnstructuredConditions(site)
	c := meta.FindStatusCondition(conditions, conditionType)
	if err != nil || c == nil || c.ObservedGeneration != site.GetGeneration() {
		return fmt.Errorf("%s is not for generation %d in %v", conditionType, site.GetGeneration(), site.Object["status"])
	}
	return harness.Says(fmt.Sprint(c.Status, " ", c.Reason, ": ", c.Message), phrases...)
}

func (e env) await(name, conditionType string, phrases ...string) *object {
	e.Helper()
	return harness.Await(e, e.Key(name), func(site *object) error { return is(site, conditionType, phrases...) }, settle.OfKind(siteKind))
}

func (e env) ready(name string) *object {
	e.Helper()
	return e.await(name, "Ready", "True")
}

func (e env) gone(site *object) {
	e.Helper()
	e.Eventually(func() error {
		_, err := settle.Get[*object](e.Context(), e.User, settle.KeyOf(site), settle.OfKind(siteKind))
		return harness.Says(err, "was not found")
	})
}

// history returns an error unless the records are as want says, such as "1 superseded, 2 deployed".
func history(secrets []*corev1.Secret, release, want string) error {
	var got []string
	for _, secret := range secrets {
		if secret.Labels["owner"] == "helm" && secret.Labels["name"] == release {
			got = append(got, secret.Labels["version"]+" "+secret.Labels["status"])
		}
	}
	return harness.Equal("history", strings.Join(got, ", "), want)
}

func (e env) history(release, want string) {
	e.Helper()
	e.Eventually(func() error { return history(harness.List[*corev1.Secret](e), release, want) })
}

// quiet runs the site's pass again, and expects no write.
func (e env) quiet(o *harness.Operator, name string) {
	e.Helper()
	pass := func() {
		before := o.Metric("controller_runtime_reconcile_total", "site")
		e.OK(o.Wake("site", e.Key(name)))
		e.Eventually(func() error {
			return harness.Equal("a pass", o.Metric("controller_runtime_reconcile_total", "site") > before, true)
		})
	}
	pass()
	pass()
	for _, write := range o.Writes() {
		if !write.Query.Has("dryRun") {
			e.Errorf("a settled release wrote: %v", write)
		}
	}
}

// helm runs the real Helm in the test's namespace.
func (e env) helm(args ...string) string {
	e.Helper()
	dir := e.TempDir()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	e.OK(clientcmd.WriteToFile(*controlplane.Kubeconfig(e.Config), kubeconfig))
	cmd := exec.CommandContext(e.Context(), testenv.Program(e, "helm"), args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "KUBECONFIG=" + kubeconfig, "HELM_NAMESPACE=" + e.NS}
	output, err := cmd.CombinedOutput()
	if err != nil {
		e.Fatalf("helm %v: %v\n%s", args, err, output)
	}
	return string(output)
}

func (e env) load(path string) *helm.Chart {
	e.Helper()
	chart, err := helm.Load(path)
	e.OK(err)
	return chart
}
