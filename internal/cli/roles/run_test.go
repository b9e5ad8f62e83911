//go:build unix

package roles

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
	checked "github.com/settle-k8s/settle/internal/cli/program"
	"github.com/settle-k8s/settle/internal/cli/watches"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/check"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

func TestARoleIsAnOperator(t *testing.T) {
	e := newEnv(t)
	o := e.operate("testdata/watches.yaml", DefaultOptions())
	e.app(`{greetingText: "{{ 6 * 7 }}", digits: "007"}`)
	app := e.await("Ready", "True")
	e.await(successful, "True Successful")
	e.OK(harness.Says(app.Object["status"], "port:8080", "reason:Listening status:True type:Served", "ansibleResult:map[changed:"))
	settings, deployment := harness.Get[*corev1.ConfigMap](e, e.Key("settings")), harness.Get[*appsv1.Deployment](e, e.Key("app"))
	e.OK(harness.Equal("settings", fmt.Sprint(settings.Data), "map[digits:007 greeting:{{ 6 * 7 }} unconverted:{{ 6 * 7 }}]"))
	e.OK(harness.Equal("image", deployment.Spec.Template.Spec.Containers[0].Image, "registry.example.com/app:2"))
	e.OK(harness.Equal("owner", deployment.OwnerReferences[0].UID, app.GetUID()))

	e.Delete(settings)
	e.patiently(func() error {
		_, err := settle.Get[*corev1.ConfigMap](t.Context(), e.User, e.Key("settings"))
		return err
	})

	// The Deployment's rollout earns runs. After that, neither time nor a label does.
	const quiet = 3 * time.Second
	e.patiently(func() error {
		idle := func() bool {
			return o.Metric("controller_runtime_active_workers", "app")+o.Metric("workqueue_depth", "app") == 0
		}
		runs, wasIdle := o.Metric("app_runs_total"), idle()
		e.Patch(app, fmt.Sprintf(`{"metadata": {"labels": {"at": "%d"}}}`, time.Now().UnixNano()))
		time.Sleep(quiet)
		return harness.Equal("no run", wasIdle && idle() && runs >= 2 && o.Metric("app_runs_total") == runs, true)
	})

	e.Delete(app)
	e.patiently(func() error { return harness.Absent[*appsv1.Deployment](e, e.User, e.Key("app")) })
	farewell := harness.Get[*corev1.Event](e, e.Key("farewell"))
	e.OK(harness.Equal("the finalizer's Event", farewell.Message+string(farewell.InvolvedObject.UID), "Bye"+string(app.GetUID())))
}

func TestAFailedTaskIsNamedAndShowsNoSecret(t *testing.T) {
	e := newEnv(t)
	harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("login"), StringData: map[string]string{"password": "correct-horse"}})
	o := e.operate(write(t, appEntry, `
  - {fail: {msg: ignored}, ignore_errors: true}
  - {block: [fail: {msg: rescued}], rescue: [debug: {msg: "{{ phrase }}"}], no_log: true}
  - name: Log in
    fail: {msg: "{{ query('kubernetes.core.k8s', kind='Secret', namespace=ansible_operator_meta.namespace, resource_name='login')[0].data.password | b64decode }} is wrong"}
    when: step == 1
  - {name: Whisper, fail: {msg: "{{ phrase }}"}, no_log: true, when: step == 2}
`), DefaultOptions())
	app := e.app("{step: 1, phrase: battery-staple}")
	e.await("Degraded", `True TaskFailed: the task "Log in" failed:`, "is wrong")
	said := fmt.Sprint(e.await(failed, "True Failed", "Log in").Object["status"])
	e.Patch(app, `{"spec": {"step": 2}}`)
	said += fmt.Sprint(e.await("Degraded", "Whisper", "hidden by no_log").Object["status"])
	e.Patch(app, `{"spec": {"step": 3}}`)
	e.await("Ready", "True")
	e.await(failed, "False")
	if said += o.Log.String(); strings.Contains(said, "correct-horse") || strings.Contains(said, "battery-staple") {
		t.Errorf("a secret shows in %s", said)
	}
	e.Patch(app, `{"spec": {"ansibleConnection": "local"}}`)
	e.await("Stalled", "True Invalid", "ansible_connection")
}

func TestRequeueAfterWaitsForTheRunAndARolesReadyStays(t *testing.T) {
	e := newEnv(t)
	o := e.operate(write(t, appEntry, `
  - {requeue_after: {time: 1s}, when: _ansible_example_com_app.status.ran is undefined}
  - k8s_status:
      {api_version: ansible.example.com/v1, kind: App, name: shop, namespace: "{{ ansible_operator_meta.namespace }}",
       status: {ran: true}, conditions: [{type: Ready, status: "False", reason: Warming}]}
`), DefaultOptions())
	e.app("{}")
	e.patiently(func() error { return harness.Equal("passes", o.Metric("controller_runtime_reconcile_total", "app"), 2) })
	e.await(successful, "True")
	e.await("Ready", "False Warming")
}

// holder is a task that holds a pipe open, in a process that outlasts any test.
func holder(t *testing.T) (tasks string, started func() *os.File) {
	path := filepath.Join(t.TempDir(), "pipe")
	harness.Must(t, syscall.Mkfifo(path, 0o600))
	return fmt.Sprintf("  - {name: Hang, shell: 'sleep 900 >%s'}\n", path), func() *os.File {
		pipe, err := os.Open(path)
		harness.Must(t, err)
		return pipe
	}
}

func TestARunEndsWithItsPass(t *testing.T) {
	e := newEnv(t)
	tasks, started := holder(t)
	o := e.operate(write(t, appEntry, tasks), DefaultOptions(), func(o *settle.Options) { o.ShutdownGrace = time.Second })
	e.app("{}")
	pipe := started()
	defer pipe.Close()
	e.await(running, "True Running")
	harness.Fails(t, o.Stop(), "cancelled what still ran")
	closed := make(chan error, 1)
	go func() { _, err := pipe.Read(make([]byte, 1)); closed <- err }()
	e.OK(harness.Says(harness.Receive(t, closed), "EOF"))
}

func TestARunHasADeadline(t *testing.T) {
	e, options := newEnv(t), DefaultOptions()
	options.Timeout = time.Second
	e.operate(write(t, appEntry, "  - pause: {minutes: 15}\n"), options)
	e.app("{}")
	e.await("Degraded", "True Timeout", "--ansible-timeout")
}

func TestOneLimitBoundsTheRunsOfAllKinds(t *testing.T) {
	e, options, dir := newEnv(t), DefaultOptions(), t.TempDir()
	options.MaxRuns = 1
	const secrets = "- {version: v1, kind: Secret, playbook: play.yml, manageStatus: false}\n"
	harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("other")})
	e.app("{}")
	e.operate(write(t, appEntry+secrets, fmt.Sprintf("  - raw: 'cd %s; echo in >>log; sleep 3; echo out >>log'\n", dir)), options)
	e.patiently(func() error {
		log, _ := os.ReadFile(filepath.Join(dir, "log"))
		return harness.Equal("runs", string(log), "in\nout\nin\nout\n")
	})
}

func TestADryRunOfAPlaybookChangesNothing(t *testing.T) {
	e, mark := newEnv(t), filepath.Join(t.TempDir(), "mark")
	o := e.operate(write(t, appEntry, fmt.Sprintf(`
  - raw: touch %s
  - k8s: {kind: ConfigMap, name: new, namespace: %s}
`, mark, e.NS)), DefaultOptions(), func(o *settle.Options) { o.DryRun = true })
	e.app("{}")
	e.patiently(func() error { return harness.Says(o.Log, "would have created") })
	e.OK(harness.Absent[*corev1.ConfigMap](e, e.User, e.Key("new")))
	e.OK(harness.Equal("status", harness.Get[*unstructured.Unstructured](e, e.Key("shop"), settle.OfKind(appKind)).Object["status"], nil))
	if _, err := os.Stat(mark); err == nil {
		t.Error("a command was run")
	}
}

func TestWhatIsMissingIsNamedAtStart(t *testing.T) {
	register := func() error {
		entries, err := watches.Read("testdata/watches.yaml", Type(DefaultOptions()))
		harness.Must(t, err)
		_, err = watches.NewManager(harness.Simulate(t), watches.Settings{Options: settle.Options{Name: "operator"}}, entries)
		return err
	}
	path, dir := os.Getenv("PATH"), t.TempDir()
	t.Setenv("PATH", dir)
	harness.Fails(t, register(), "ansible-playbook is not on the path", "pip install")
	t.Setenv("PATH", path)
	testenv.Program(t, program)
	harness.Must(t, os.WriteFile(filepath.Join(dir, "sitecustomize.py"), []byte("import sys; sys.modules['kubernetes'] = None"), 0o600))
	t.Setenv("PYTHONPATH", dir)
	harness.Fails(t, register(), "pip install kubernetes")
}

func TestCheckFindsTheDuplicateOfARoleThatIsNotIdempotent(t *testing.T) {
	testenv.Program(t, program)
	testenv.Program(t, "kubectl")
	if testing.Short() {
		t.Skip("waits by the real clock")
	}
	crds, err := manifest.Read("testdata/crds.yaml")
	harness.Must(t, err)
	t.Parallel()
	for name, c := range map[string]struct{ verb, metadata, crashAfter, want string }{
		"careless": {"create", "generateName: report-", "create configmaps default/report-*", "there are 2 of ConfigMap default/report-*"},
		"twin":     {"apply --server-side", "name: report", "patch configmaps default/report", "<nil>"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// kubectl starts far sooner than a module, so a run is silent for little longer than Ansible takes to start.
			// On a busy machine Check waits for several times the operator's start, which includes one of Ansible.
			tasks := fmt.Sprintf("  - raw: %q\n", fmt.Sprintf(`printf 'apiVersion: v1\nkind: ConfigMap\nmetadata: {%s}' | kubectl %s --validate=false -f -`, c.metadata, c.verb))
			opts := check.Options{Replay: "1/crash/write " + c.crashAfter + " 1.1", Quiet: 5 * time.Second, Parallel: 2}
			opts.Cluster.Manifests = crds
			_, err := checked.Check(t.Context(), []string{os.Args[0], "operator", write(t, appEntry, tasks)}, [][]manifest.Object{appManifest(t, "default", "{}")}, opts)
			harness.Must(t, harness.Says(fmt.Sprint(err), c.want))
		})
	}
}
