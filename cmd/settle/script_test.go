//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/settle-k8s/settle/internal/dev/childproc"
	"github.com/settle-k8s/settle/internal/testenv"
)

var inherited = regexp.MustCompile(`(?i)^(C?GO\w+|CC|\w+_PROXY|SSL_CERT_\w+|XDG_\w+_HOME|KUBEBUILDER_ASSETS)=`)

// scriptPatience allows for compiling an operator with an empty build cache.
const scriptPatience = 20 * time.Minute

func TestScripts(t *testing.T) {
	testenv.Program(t, "git")
	testenv.Program(t, "kubectl")
	runScripts(t, "testdata/script")
}

// runScripts gives scripts the checkout as $CHECKOUT, and these commands:
//
//	start COMMAND           run a shell command in the background
//	await TEXT              wait for the latest of those to print it, after what was awaited before
//	interrupt               end the latest with Ctrl-C, and expect success
//	[!] until COMMAND TEXT  repeat a shell command until it works, or fails, and prints that
//	shows TEXT              expect it in the last command's output
//	holds FILE PART         expect one file's text in another
//
// In a TEXT, … stands for anything, and the amount of white space does not count.
func runScripts(t *testing.T, dir string) {
	if testing.Short() {
		t.Skip("builds operators")
	}
	checkout, err := filepath.Abs("../..")
	must(t, err)
	testscript.Run(t, testscript.Params{
		Dir: dir, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			// Go needs its caches and its proxy. Nothing may find the user's cluster.
			env.Vars = slices.Concat(slices.DeleteFunc(os.Environ(), func(v string) bool { return !inherited.MatchString(v) }), env.Vars, []string{
				"HOME=" + os.Getenv("HOME"), "CHECKOUT=" + checkout, "GOWORK=off",
				"KUBECONFIG=" + filepath.Join(env.WorkDir, "no.kubeconfig"), "KUBECACHEDIR=" + filepath.Join(env.WorkDir, ".kube"), "KUBERC=off",
			})
			env.Values[environmentKey{}], env.Values[backgroundKey{}] = slices.Clip(env.Vars), &[]*background{}
			return nil
		},
		Condition: func(name string) (bool, error) {
			if name != "policies" {
				return false, fmt.Errorf("there is no condition %q", name)
			}
			return servesMutatingPolicies()
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"start": startCommand, "await": awaitCommand, "interrupt": interruptCommand, "until": untilCommand,
			"shows": func(ts *testscript.TestScript, _ bool, args []string) {
				if !textPattern(args[0]).MatchString(ts.ReadFile("stdout") + ts.ReadFile("stderr")) {
					ts.Fatalf("the output lacks %q", args[0])
				}
			},
			"holds": func(ts *testscript.TestScript, _ bool, args []string) {
				if !strings.Contains(ts.ReadFile(args[0]), ts.ReadFile(args[1])) {
					ts.Fatalf("%s does not hold:\n%s", args[0], ts.ReadFile(args[1]))
				}
			},
		},
	})
}

func servesMutatingPolicies() (bool, error) {
	server := filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kube-apiserver")
	if _, err := os.Stat(server); err != nil { // settle builds its own
		return true, nil
	}
	said, err := exec.Command(server, "--version").Output()
	if err != nil {
		return false, err
	}
	v, err := version.ParseGeneric(strings.TrimPrefix(strings.TrimSpace(string(said)), "Kubernetes "))
	return err == nil && v.AtLeast(version.MajorMinor(1, 36)), err
}

func textPattern(text string) *regexp.Regexp {
	return regexp.MustCompile(strings.ReplaceAll(strings.Join(strings.Fields(regexp.QuoteMeta(text)), `\s+`), "…", ".*"))
}

// A background is a command that runs beside the script.
type background struct {
	cmd     *exec.Cmd
	output  string // a file
	awaited int    // bytes of it
	exited  chan struct{}
}

type (
	backgroundKey  struct{}
	environmentKey struct{}
)

func backgrounds(ts *testscript.TestScript) *[]*background {
	return ts.Value(backgroundKey{}).(*[]*background)
}

func latest(ts *testscript.TestScript) *background {
	all := *backgrounds(ts)
	return all[len(all)-1]
}

func startCommand(ts *testscript.TestScript, _ bool, args []string) {
	output, err := os.CreateTemp(ts.Getenv("TMPDIR"), "output")
	ts.Check(err)
	defer output.Close()
	b := &background{cmd: exec.Command("sh", "-c", "exec "+args[0]), output: output.Name(), exited: make(chan struct{})}
	b.cmd.Env = append(ts.Value(environmentKey{}).([]string), "KUBECONFIG="+ts.Getenv("KUBECONFIG"), "PWD="+ts.MkAbs("."))
	b.cmd.Dir, b.cmd.Stdout, b.cmd.Stderr = ts.MkAbs("."), output, output
	kill, err := childproc.Start(b.cmd)
	ts.Check(err)
	go func() {
		defer close(b.exited)
		_ = b.cmd.Wait() // its ProcessState is looked at
	}()
	*backgrounds(ts) = append(*backgrounds(ts), b)
	ts.Defer(func() {
		b.interrupt()
		kill()
		ts.Logf("%s printed:\n%s", args[0], ts.ReadFile(b.output))
	})
}

func (b *background) interrupt() {
	if b.cmd.Process.Signal(os.Interrupt) == nil {
		select {
		case <-b.exited:
		case <-time.After(testenv.Patience):
			_ = b.cmd.Process.Kill() // it may have just ended
		}
	}
	<-b.exited
}

func awaitCommand(ts *testscript.TestScript, _ bool, args []string) {
	b := latest(ts)
	for deadline := time.After(scriptPatience); ; {
		if at := textPattern(args[0]).FindStringIndex(ts.ReadFile(b.output)[b.awaited:]); at != nil {
			b.awaited += at[1]
			return
		}
		select {
		case <-b.exited:
			ts.Fatalf("it has ended: %v", b.cmd.ProcessState)
		case <-deadline:
			ts.Fatalf("it has not printed that")
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func interruptCommand(ts *testscript.TestScript, _ bool, _ []string) {
	b := latest(ts)
	if b.interrupt(); !b.cmd.ProcessState.Success() {
		ts.Fatalf("it ended with %v", b.cmd.ProcessState)
	}
}

func untilCommand(ts *testscript.TestScript, fails bool, args []string) {
	for deadline := time.Now().Add(2 * testenv.Patience); time.Now().Before(deadline); time.Sleep(time.Second) {
		err := ts.Exec("sh", "-c", args[0])
		if (err != nil) == fails && textPattern(args[1]).MatchString(ts.ReadFile("stdout")+ts.ReadFile("stderr")) {
			return
		}
	}
	ts.Fatalf("it never did that")
}
