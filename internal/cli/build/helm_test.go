package build

import (
	"flag"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle"
	dbv1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/api/v1alpha1"
	"github.com/settle-k8s/settle/examples/database/config"
	"github.com/settle-k8s/settle/examples/database/operator"
	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

func TestHelmInstallsUpgradesAndUninstallsTheChart(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "helm")
	const namespace, release, name = "elsewhere", "7.blue", "database-operator-7-blue"
	cluster := harness.Private(t, devcluster.Options{Bare: true})
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	harness.Must(t, cluster.WriteKubeconfig(kubeconfig))
	helm := func(args ...string) {
		t.Helper()
		run(t, "helm", append(args, "--kubeconfig", kubeconfig, "--namespace", namespace)...)
	}
	scheme := must(operator.Scheme())(t)
	harness.Must(t, apiextensionsv1.AddToScheme(scheme))
	e := harness.New(t, cluster.Config(), harness.Options{Scheme: scheme, Namespace: "default"})

	// The operator has the ServiceAccount and the arguments of the release's Deployment, and ports of its own.
	start := func() *harness.Operator {
		pod := harness.Get[*appsv1.Deployment](e, settle.Key{Namespace: namespace, Name: name}).Spec.Template.Spec
		return e.NewOperator(operator.New, must(cluster.ServiceAccountConfig(namespace, pod.ServiceAccountName))(t), func(o *settle.Options) {
			flags := flag.NewFlagSet("operator", flag.ContinueOnError)
			o.Namespaces = nil
			o.BindFlags(flags)
			e.OK(flags.Parse(pod.Containers[0].Args))
			o.LeaseNamespace, o.LogFormat, o.MetricsSecure = namespace, "", false
			o.HealthAddress, o.MetricsAddress, o.WebhookAddress = "", "", ""
		}).Launch()
	}
	reconciles := func(name string) settle.Key {
		t.Helper()
		db := &dbv1.Database{}
		e.OK(yaml.Unmarshal([]byte(config.Sample), db))
		db.ObjectMeta, db.Spec.Version = e.Meta(name), "17"
		e.Eventually(func() error { return e.User.Create(t.Context(), db) })
		e.OK(harness.Equal("the version that the webhook completes", db.Spec.Version, "17.6"))
		harness.Await[*v1alpha1.Database](e, e.Key(name), nil) // converted
		harness.Await[*appsv1.StatefulSet](e, e.Key(name), nil)
		return e.Key(name)
	}

	r := database(t)
	helm("install", release, chartOf(t, r), "--create-namespace", "--set", "networkPolicy.enabled=true,dashboard.enabled=true")
	crd := settle.Key{Name: r.parts.CRDs[0].Name}
	if harness.Get[*apiextensionsv1.CustomResourceDefinition](e, crd).Spec.Conversion.Webhook.ClientConfig.Service != nil {
		t.Skip("before Kubernetes 1.36, a local cluster cannot call the webhooks that Helm installs")
	}
	running := start()
	key := reconciles("first")
	uid := harness.Get[*dbv1.Database](e, key).UID
	harness.Get[*corev1.Secret](e, settle.Key{Namespace: namespace, Name: name + "-webhook-certificate"})

	r.version, r.parts.CRDs[0].Spec.Names.Categories = "1.3.0", []string{"upgraded"}
	chart := chartOf(t, r)
	helm("upgrade", release, chart, "--set", "watchNamespaces={default}")
	e.OK(harness.Says(harness.Get[*apiextensionsv1.CustomResourceDefinition](e, crd).Spec.Names.Categories, "upgraded"))
	e.OK(running.Stop())
	running = start()
	reconciles("second")
	if log := running.Log.String(); strings.Contains(log, "forbidden") {
		t.Errorf("the Roles are not enough:\n%s", log)
	}

	e.OK(running.Stop())
	helm("uninstall", release)
	harness.AwaitGone[*appsv1.Deployment](e, settle.Key{Namespace: namespace, Name: name})
	if harness.Get[*apiextensionsv1.CustomResourceDefinition](e, crd).DeletionTimestamp != nil {
		t.Fatal("the CRD is being deleted")
	}
	e.OK(harness.Equal("the Database's UID", harness.Get[*dbv1.Database](e, key).UID, uid))
	helm("install", release, chart)
	start()
	reconciles("third")

	// A release's record holds the chart and the manifest, and has to fit in a Secret.
	fleet := project.New(must(filepath.Abs("../generate/testdata/fleet"))(t), "fleet", "example.com")
	helm("install", "fleet", chartOf(t, releaseOf(t, fleet, exampleImage)))
}
