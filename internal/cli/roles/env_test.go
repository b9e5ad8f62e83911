package roles

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/cli/watches"
	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/engine/status"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

var (
	cluster = harness.Share(devcluster.Options{}, "testdata/crds.yaml")
	appKind = schema.GroupVersionKind{Group: "ansible.example.com", Version: "v1", Kind: "App"}
)

func TestMain(m *testing.M) {
	_ = os.Setenv("ANSIBLE_GATHERING", "explicit") // it only saves time
	if len(os.Args) == 3 && os.Args[1] == "operator" {
		log.Fatal(watches.Run(context.Background(), watches.Settings{File: os.Args[2], Options: settle.Options{Name: "operator"}}, Type(DefaultOptions())))
	}
	harness.Main(m, cluster)
}

const appEntry = "- group: ansible.example.com\n  version: v1\n  kind: App\n  playbook: play.yml\n"

// write returns a watches file with entries, beside a playbook with tasks.
func write(t *testing.T, entries, tasks string) string {
	dir := t.TempDir()
	harness.Must(t, os.WriteFile(filepath.Join(dir, "play.yml"), []byte("- hosts: localhost\n  collections: [operator_sdk.util, kubernetes.core]\n  tasks:\n"+tasks), 0o600))
	harness.Must(t, os.WriteFile(filepath.Join(dir, "watches.yaml"), []byte(entries), 0o600))
	return filepath.Join(dir, "watches.yaml")
}

type env struct{ *harness.Env }

func newEnv(t *testing.T) env {
	testenv.Program(t, program)
	cfg := cluster.Get(t).Config()
	t.Parallel()
	return env{harness.New(t, cfg, harness.Options{})}
}

func (e env) operate(file string, o Options, changes ...func(*settle.Options)) *harness.Operator {
	e.Helper()
	entries, err := watches.Read(file, Type(o))
	e.OK(err)
	return e.NewOperator(func(cfg *rest.Config, opts settle.Options) (*settle.Manager, error) {
		return watches.NewManager(cfg, watches.Settings{Options: opts}, entries)
	}, e.Config, changes...).Start()
}

func appManifest(t *testing.T, namespace, spec string) []manifest.Object {
	objects, err := manifest.Parse("app.yaml", fmt.Appendf(nil, "{apiVersion: ansible.example.com/v1, kind: App, metadata: {name: shop, namespace: %s}, spec: %s}", namespace, spec))
	harness.Must(t, err)
	return objects
}

func (e env) app(spec string) *unstructured.Unstructured {
	return harness.Create(e, appManifest(e.T, e.NS, spec)[0].Unstructured)
}

// patiently is Eventually for what takes runs of Ansible.
func (e env) patiently(check func() error) {
	e.Helper()
	for deadline := time.Now().Add(5 * time.Minute); check() != nil && time.Now().Before(deadline); {
		time.Sleep(200 * time.Millisecond)
	}
	e.OK(check())
}

// await waits until a condition is for the app's generation, and says each of the phrases.
func (e env) await(conditionType string, phrases ...string) (app *unstructured.Unstructured) {
	e.Helper()
	e.patiently(func() error {
		app = harness.Get[*unstructured.Unstructured](e, e.Key("shop"), settle.OfKind(appKind))
		conditions, err := status.UnstructuredConditions(app)
		c := meta.FindStatusCondition(conditions, conditionType)
		if err != nil || c == nil || c.ObservedGeneration != app.GetGeneration() {
			return fmt.Errorf("%s is not for generation %d in %v", conditionType, app.GetGeneration(), app.Object["status"])
		}
		return harness.Says(fmt.Sprint(c.Status, " ", c.Reason, ": ", c.Message), phrases...)
	})
	return app
}
