package roles

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/settle-k8s/settle/internal/dev/childproc"
)

var (
	//go:embed plugins/call.py
	callPlugin []byte
	//go:embed plugins/events.py
	eventsPlugin []byte
	//go:embed plugins/probe.py
	probePlugin []byte
)

const (
	program      = "ansible-playbook"
	probeTimeout = 5 * time.Minute
)

// A runner starts the runs of all entries.
type runner struct {
	Options
	slots   *slots
	metrics metrics

	probed   sync.Once
	unusable error
}

// A job is one run of ansible-playbook.
type job struct {
	play       // whose Vars are all of the run's
	args       []string
	verbosity  int
	timeout    time.Duration
	kubeconfig []byte
}

// An event is a line of plugins/events.py.
type event struct {
	Task, State, Message, Period string
}

// A failure is a run that did not succeed.
type failure struct{ reason, task, message string }

func (f *failure) Reason() string { return f.reason }

func (f *failure) Error() string {
	if f.task == "" {
		return f.message
	}
	return fmt.Sprintf("the task %q failed: %s", f.task, f.message)
}

// probe says what to install, if anything is missing.
func (e *entry) probe() error {
	e.probed.Do(func() {
		if _, err := exec.LookPath(program); err != nil {
			e.unusable = errors.New(program + ` is not on the path; run "pip install ansible kubernetes", or install your system's packages of those two`)
			return
		}
		_, e.unusable = e.run(context.Background(), job{timeout: probeTimeout})
		if f, ok := errors.AsType[*failure](e.unusable); ok {
			e.unusable = errors.New("cannot run Ansible: " + f.message)
		}
	})
	return e.unusable
}

// run returns when no process of the job is left, and no file. A job without a play is the probe.
func (e *entry) run(ctx context.Context, j job) ([]event, error) {
	dir, err := os.MkdirTemp("", "settle-ansible-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := j.lay(dir); err != nil {
		return nil, err
	}
	args := []string{cmp.Or(j.Playbook, filepath.Join(dir, "play.json")), "--extra-vars=@" + filepath.Join(dir, "vars.json")}
	if os.Getenv("ANSIBLE_INVENTORY") == "" {
		args = append(args, "--inventory="+filepath.Join(dir, "hosts"))
	}
	var stderr tail
	cmd := exec.Command(program, append(args, j.args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = e.dir, e.environment(dir, j.verbosity), &stderr, time.Second
	kill, err := childproc.Start(cmd)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, j.timeout)
	defer cancel()
	context.AfterFunc(limited, kill)
	_ = cmd.Wait() // cmd.ProcessState has the result
	kill()

	events := readEvents(filepath.Join(dir, "events"))
	var last event
	for _, ev := range events {
		if ev.State == "failed" || limited.Err() != nil {
			last = ev
		}
	}
	switch {
	case cmd.ProcessState.Success(): // whatever was ignored or rescued
		return events, nil
	case ctx.Err() != nil:
		return events, ctx.Err()
	case limited.Err() != nil:
		return events, &failure{"Timeout", last.Task, fmt.Sprintf("the run was ended after %v, which --ansible-timeout sets", j.timeout)}
	case last.Task != "" && cmd.ProcessState.Exited():
		return events, &failure{"TaskFailed", last.Task, last.Message}
	}
	return events, &failure{reason: "PlaybookFailed", message: fmt.Sprintf("%s ended with %v: %s", program, cmd.ProcessState, stderr.text())}
}

// lay writes the job's files. Variables are among them, since a command line is public.
func (j job) lay(dir string) (err error) {
	generated := map[string]any{"hosts": "localhost", "roles": []string{j.Role}}
	if j.Role == "" {
		generated = map[string]any{"hosts": "localhost", "gather_facts": false, "tasks": []any{map[string]any{"settle.run.probe": nil}}}
	}
	const own, util = "python/ansible_collections/settle/run/plugins/", "python/ansible_collections/operator_sdk/util/plugins/action/"
	files := map[string][]byte{
		"kubeconfig": j.kubeconfig, own + "callback/events.py": eventsPlugin, own + "action/probe.py": probePlugin, "vars.json": []byte("{}"),
		"hosts": []byte(`localhost ansible_connection=local ansible_python_interpreter="{{ ansible_playbook_python }}"`),
	}
	for name := range new(actions).calls() {
		files[util+name+".py"] = callPlugin
	}
	if files["play.json"], err = json.Marshal([]any{generated}); j.Vars != nil && err == nil {
		files["vars.json"], err = json.Marshal(j.Vars)
	}
	for name, data := range files {
		path := filepath.Join(dir, name)
		err = cmp.Or(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
	}
	return err
}

func (e *entry) environment(dir string, verbosity int) []string {
	// Of two values the later counts, so this one is a default.
	env := append([]string{"ANSIBLE_PIPELINING=true"}, os.Environ()...)
	env = slices.DeleteFunc(env, func(v string) bool { return strings.HasPrefix(v, "K8S_AUTH_") }) // they would lead past the proxy
	set := func(value string, names ...string) {
		for _, name := range names {
			env = append(env, name+"="+value)
		}
	}
	paths := func(list ...string) string {
		return strings.Join(slices.DeleteFunc(list, func(path string) bool { return path == "" }), string(filepath.ListSeparator))
	}
	set(filepath.Join(dir, "kubeconfig"), "KUBECONFIG", "K8S_AUTH_KUBECONFIG", "SETTLE_KUBECONFIG")
	set(filepath.Join(dir, "events"), "SETTLE_EVENTS")
	set(dir, "TMPDIR", "ANSIBLE_LOCAL_TEMP", "ANSIBLE_REMOTE_TEMP", "KUBECACHEDIR")
	set("settle.run.events", "ANSIBLE_STDOUT_CALLBACK")
	set("true", "ANSIBLE_NOCOLOR", "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH")
	set(fmt.Sprint(min(verbosity, maxVerbosity)), "ANSIBLE_VERBOSITY")
	set(strings.TrimPrefix(cmp.Or(os.Getenv("no_proxy"), os.Getenv("NO_PROXY"))+",127.0.0.1", ","), "NO_PROXY", "no_proxy")
	// Ansible looks there last, so a project's own operator_sdk.util comes first.
	set(paths(os.Getenv("PYTHONPATH"), filepath.Join(dir, "python")), "PYTHONPATH")
	if _, err := os.Stat(filepath.Join(e.dir, "ansible.cfg")); err != nil || e.RolesPath != "" { // the variable would override that file
		set(paths(append(e.rolesPath(), "~/.ansible/roles", "/usr/share/ansible/roles", "/etc/ansible/roles")...), "ANSIBLE_ROLES_PATH")
	}
	if e.CollectionsPath != "" {
		set(e.CollectionsPath, "ANSIBLE_COLLECTIONS_PATH")
	}
	return env
}

// readEvents stops at a line that a kill cut short.
func readEvents(path string) (events []event) {
	data, _ := os.ReadFile(path) // there is none if no task began
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var ev event
		if decoder.Decode(&ev) != nil {
			return events
		}
		events = append(events, ev)
	}
}

// A tail keeps the last lines that are written to it.
type tail struct{ data []byte }

func (t *tail) Write(p []byte) (int, error) {
	const size = 16 << 10
	if t.data = append(t.data, p...); len(t.data) > size {
		_, t.data, _ = bytes.Cut(t.data[len(t.data)-size:], []byte("\n")) // half of a secret would not be masked
	}
	return len(p), nil
}

// text leaves out the warnings before an error.
func (t *tail) text() string {
	text := string(t.data)
	return strings.TrimSpace(text[max(strings.Index(text, "[ERROR]"), strings.Index(text, "ERROR!"), 0):])
}
