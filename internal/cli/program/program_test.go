//go:build unix

package program_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/settle-k8s/settle/internal/cli/program"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/check"
	"github.com/settle-k8s/settle/internal/testenv"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "operator" {
		log.Fatal(operate(context.Background(), os.Args[2] == "buggy"))
	}
	os.Exit(m.Run())
}

// operate does what testdata/apps.py does, with client-go.
func operate(ctx context.Context, buggy bool) error {
	cfg, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	client := kubernetes.NewForConfigOrDie(cfg)
	for client.RESTClient().Get().AbsPath("/apis/example.com/v1/namespaces/default/apps/shop").Do(ctx).Error() != nil {
		time.Sleep(100 * time.Millisecond)
	}
	for _, name := range []string{"first", "second"} {
		_, err := client.CoreV1().ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) && buggy {
			break
		} else if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	time.Sleep(time.Hour)
	return errors.New("it was never stopped")
}

func try(ctx context.Context, t *testing.T, opts check.Options, command ...string) (check.Report, error) {
	t.Helper()
	crd, err := manifest.Read("testdata/crd.yaml")
	app, otherErr := manifest.Read("testdata/app.yaml")
	if err := errors.Join(err, otherErr); err != nil {
		t.Fatal(err)
	}
	opts.Cluster.Manifests, opts.Parallel = crd, 4
	return program.Check(ctx, command, [][]manifest.Object{app}, opts)
}

func TestACrashBugIsFoundWithEachClient(t *testing.T) {
	if testing.Short() {
		t.Skip("waits by the real clock")
	}
	for name, command := range map[string]func(*testing.T) []string{
		"client-go": func(*testing.T) []string { return []string{os.Args[0], "operator"} },
		"kubectl":   func(t *testing.T) []string { testenv.Program(t, "kubectl"); return []string{"sh", "testdata/apps.sh"} },
		"Python": func(t *testing.T) []string {
			return []string{testenv.Program(t, "python-kubernetes"), "testdata/apps.py"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const id = "1/crash/write create configmaps default/first 1.1"
			report, err := try(t.Context(), t, check.Options{Replay: id}, append(command(t), "buggy")...)
			if len(report.Findings) != 1 || report.Findings[0].Name != "differs: ConfigMap default/second" {
				t.Fatalf("got %v, want the second ConfigMap missing", err)
			}
		})
	}
}

func TestACorrectProgramPassesAndLeavesNothingBehind(t *testing.T) {
	if testing.Short() {
		t.Skip("waits by the real clock")
	}
	pids, tmp := filepath.Join(t.TempDir(), "pids"), t.TempDir()
	t.Setenv("TMPDIR", tmp)
	t.Setenv("KUBERNETES_SERVICE_HOST", "cluster.invalid")
	const script = `test -z "$KUBERNETES_SERVICE_HOST" || exit; sleep 1000 & echo $$ $! >>"$1"; exec "$2" operator correct`
	report, err := try(t.Context(), t, check.Options{Faults: []check.Fault{check.Crash}, Quiet: 2 * time.Second}, "sh", "-c", script, "sh", pids, os.Args[0])
	if err != nil || report.Runs < 6 {
		t.Fatalf("got %d runs and %v", report.Runs, err)
	}
	if left, err := os.ReadDir(tmp); err != nil || len(left) > 0 {
		t.Errorf("files are left: %v, %v", left, err)
	}
	text, err := os.ReadFile(pids)
	if err != nil {
		t.Fatal(err)
	}
	deadline := time.Now().Add(time.Minute)
	for word := range strings.FieldsSeq(string(text)) {
		for pid, _ := strconv.Atoi(word); isRunning(pid); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("process %d still runs", pid)
			}
		}
	}
}

// isRunning does not count a zombie, which a container's first process may never reap.
func isRunning(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func TestAProgramThatCannotBeCheckedIsNotPassed(t *testing.T) {
	for says, command := range map[string][]string{
		"executable file not found": {"no-such-program"},
		"no such flag":              {"sh", "-c", "echo no such flag; exit 2"},
		"--parallel 1":              {"sh", "-c", "echo bind: address already in use; exit 1"},
		"panicked: oh no":           {"sh", "-c", "echo 'error: panic: oh no [recovered]'; sleep 1000"},
	} {
		if _, err := try(t.Context(), t, check.Options{}, command...); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got %v, want %q", command, err, says)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := try(ctx, t, check.Options{}, "sleep", "1000"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the search to end with its context", err)
	}
}
