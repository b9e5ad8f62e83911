//go:build unix

package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// A demoRun is "settle demo" as a process, outside the checkout and with a temporary directory of its own.
type demoRun struct {
	*testing.T
	cmd    *exec.Cmd
	tmp    string
	lines  *bufio.Scanner
	stderr strings.Builder
}

func startDemo(t *testing.T, args ...string) *demoRun {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	d := &demoRun{T: t, tmp: t.TempDir(), cmd: exec.CommandContext(t.Context(), "settle", append([]string{"demo"}, args...)...)}
	d.cmd.Dir, d.cmd.Stderr = d.tmp, &d.stderr
	d.cmd.Env = append(os.Environ(), "TMPDIR="+d.tmp)
	stdout, err := d.cmd.StdoutPipe()
	must(t, err)
	d.lines = bufio.NewScanner(stdout)
	must(t, d.cmd.Start())
	return d
}

// readUntil returns what the demo prints from here, up to and including a line that holds text.
func (d *demoRun) readUntil(text string) string {
	d.Helper()
	var said strings.Builder
	for d.lines.Scan() {
		d.Log(d.lines.Text())
		said.WriteString(d.lines.Text() + "\n")
		if strings.Contains(d.lines.Text(), text) {
			return said.String()
		}
	}
	err := d.cmd.Wait()
	d.Fatalf("the demo ended (%v) without saying %q: %s", err, text, &d.stderr)
	return ""
}

// shows checks that said matches each pattern, and returns the last one's last group.
func (d *demoRun) shows(said string, patterns ...string) (group string) {
	d.Helper()
	for _, pattern := range patterns {
		groups := regexp.MustCompile(pattern).FindStringSubmatch(said)
		if groups == nil {
			d.Fatalf("nothing matches %q in:\n%s", pattern, said)
		}
		group = groups[len(groups)-1]
	}
	return group
}

func (d *demoRun) succeeds() {
	d.Helper()
	d.readUntil("The cluster has stopped")
	for d.lines.Scan() {
		d.Log(d.lines.Text())
	}
	if err := d.cmd.Wait(); err != nil || strings.Contains(d.stderr.String(), "level=") {
		d.Errorf("got %v and %q, want success and no warning", err, &d.stderr)
	}
	nothingIsLeft(d.T, d.tmp)
}

func nothingIsLeft(t *testing.T, tmp string) {
	t.Helper()
	if got := processesUsing(t, tmp); got != 0 {
		t.Errorf("%d processes are left", got)
	}
	if files, err := os.ReadDir(tmp); err != nil || len(files) > 0 {
		t.Errorf("files are left: %v, %v", files, err)
	}
}

func TestDemo(t *testing.T) {
	d := startDemo(t)
	d.shows(d.readUntil("1. Create the Database my-prod-db"), "Nodes are simulated")
	d.tellsTheStory()
	d.succeeds()
}

func TestDemoSimulated(t *testing.T) {
	var stdout, stderr strings.Builder
	if code := run(t.Context(), []string{"demo", "--simulated"}, &stdout, &stderr); code != 0 || stderr.Len() > 0 {
		t.Fatalf("got exit code %d and %q, after:\n%s", code, &stderr, &stdout)
	}
	d := &demoRun{T: t, cmd: &exec.Cmd{}, lines: bufio.NewScanner(strings.NewReader(stdout.String()))}
	d.shows(d.readUntil("1. Create the Database my-prod-db"), "The cluster is simulated")
	d.tellsTheStory()

	if code := run(t.Context(), []string{"demo", "--simulated", "--keep"}, &stdout, &stderr); code == 0 || !strings.Contains(stderr.String(), "keep simulated") {
		t.Errorf("with --keep, got exit code %d and %q; want a refusal", code, &stderr)
	}
}

func (d *demoRun) tellsTheStory() {
	uid := d.shows(d.readUntil("2. Delete its Service"), `\+ Secret`, `\+ StatefulSet`, `Database .* Ready: 2 members`, `\+ Service .* UID (\w+)`)
	if repaired := d.shows(d.readUntil("3. Scale"), `- Service .*`+uid, `\+ Service .* UID (\w+)`); repaired == uid {
		d.Errorf("the repaired Service has the old UID %s", uid)
	}
	d.shows(d.readUntil("4. Delete the Database"), `Pod +my-prod-db-2 +Ready`, `Database .* Ready: 3 members`)
	d.shows(d.readUntil("children have gone"), `- Database`, `- Secret`, `- Service`, `- StatefulSet`, `- Pod`)
}

type writerFunc func(text string)

func (f writerFunc) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

func TestDemoInterrupted(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var running int
	stdout := writerFunc(func(text string) {
		if strings.Contains(text, "1. Create") {
			running = processesUsing(t, tmp)
			interrupt()
		}
	})
	var stderr strings.Builder
	if code := run(ctx, []string{"demo"}, stdout, &stderr); code != exitFailure || !strings.Contains(stderr.String(), "interrupted") {
		t.Errorf("got exit code %d and %q", code, &stderr)
	}
	if running != 3 {
		t.Errorf("%d processes ran, want 3", running)
	}
	nothingIsLeft(t, tmp)
}

func TestDemoKeepsTheOperatorRunning(t *testing.T) {
	d := startDemo(t, "--keep")
	advice := d.readUntil("Press Ctrl-C")
	var story strings.Builder
	run(t.Context(), strings.Fields(d.shows(advice, `settle (explain .*)`)), &story, &story)
	d.shows(story.String(), `State +Ready`, `StatefulSet default/my-prod-db`)

	kubeconfig := d.shows(advice, `export KUBECONFIG='?([^'\n]+)`)
	cfg, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err)
	statefulSets := kubernetes.NewForConfigOrDie(cfg).AppsV1().StatefulSets("default")
	sts, err := statefulSets.Get(t.Context(), "my-prod-db", metav1.GetOptions{})
	must(t, err)
	must(t, statefulSets.Delete(t.Context(), sts.Name, metav1.DeleteOptions{}))
	must(t, wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		repaired, err := statefulSets.Get(ctx, sts.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return false, nil
		}
		return err == nil && repaired.UID != sts.UID, err
	}))
	must(t, d.cmd.Process.Signal(os.Interrupt))
	d.succeeds()
}
