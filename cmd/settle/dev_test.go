//go:build unix

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/settle-k8s/settle/internal/dev/controlplane"
	"github.com/settle-k8s/settle/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startDev runs "settle dev" as a process, and returns once it has said that it is ready.
func startDev(t *testing.T, args ...string) (process *os.Process, exited <-chan error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "settle", append([]string{"dev"}, args...)...)
	output := filepath.Join(t.TempDir(), "output")
	file, err := os.Create(output)
	must(t, err)
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, os.Stderr
	must(t, cmd.Start())
	result := make(chan error, 1)
	go func() { result <- cmd.Wait() }()

	// There is no deadline but the test's, since this may be the first build.
	must(t, wait.PollUntilContextCancel(t.Context(), 50*time.Millisecond, true, func(context.Context) (bool, error) {
		if len(result) > 0 {
			t.Fatalf("settle dev ended: %v", <-result)
		}
		said, err := os.ReadFile(output)
		return strings.Contains(string(said), "export KUBECONFIG="), err
	}))
	return cmd.Process, result
}

// processesUsing counts the processes whose command line mentions dir.
func processesUsing(t *testing.T, dir string) int {
	t.Helper()
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	if len(commands) == 0 {
		out, err := exec.CommandContext(t.Context(), "ps", "-Aww", "-o", "args").Output()
		must(t, err)
		commands = strings.Split(string(out), "\n")
	} else {
		for i, file := range commands {
			command, _ := os.ReadFile(file) // it may have just ended
			commands[i] = string(command)
		}
	}
	count := 0
	for _, command := range commands {
		if strings.Contains(command, dir+"/") {
			count++
		}
	}
	return count
}

func TestDevSurvivesBeingKilled(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	dir := t.TempDir()
	data, kubeconfig, manifest := filepath.Join(dir, "my data"), filepath.Join(dir, "kubeconfig"), filepath.Join(dir, "saved.yaml")
	must(t, os.WriteFile(manifest, []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: saved}}"), 0o600))

	first, exited := startDev(t, "--data", data, "--kubeconfig", kubeconfig, "--apply", manifest)
	if info, err := os.Stat(kubeconfig); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the kubeconfig is not private: %v, %v", info, err)
	}
	cfg, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err)
	if got := processesUsing(t, data); got != 3 {
		t.Fatalf("got %d processes, want 3", got)
	}

	for _, args := range [][]string{
		{"dev", "--kubeconfig", kubeconfig},
		{"dev", "--kubeconfig", kubeconfig + "2", "--data", data},
	} {
		var output strings.Builder
		if code := run(t.Context(), args, &output, &output); code != exitFailure || !strings.Contains(output.String(), "running; stop") {
			t.Errorf("%q beside a running cluster: got exit code %d and %q", args, code, output.String())
		}
	}

	must(t, first.Kill())
	<-exited
	must(t, wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return processesUsing(t, data) == 0, nil
	}))

	second, exited := startDev(t, "--data", data, "--kubeconfig", kubeconfig, "--bare")
	if got := processesUsing(t, data); got != 2 {
		t.Errorf("got %d processes in a bare cluster, want 2", got)
	}
	// The first run's credentials still work. So would its port, unless another program took it.
	reopened, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err)
	cfg.Host = reopened.Host
	_, err = kubernetes.NewForConfigOrDie(cfg).CoreV1().ConfigMaps("default").Get(t.Context(), "saved", metav1.GetOptions{})
	must(t, err)

	must(t, second.Signal(os.Interrupt))
	must(t, <-exited)
	if got := processesUsing(t, data); got != 0 {
		t.Errorf("%d processes are left", got)
	}
	if _, err := os.Stat(kubeconfig); !os.IsNotExist(err) {
		t.Errorf("the kubeconfig is left: %v", err)
	}
}

func TestEnvtestRunsOnTheAssets(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	var stdout strings.Builder
	if code := run(t.Context(), []string{"dev", "--assets"}, &stdout, os.Stderr); code != 0 {
		t.Fatalf("got exit code %d", code)
	}
	t.Setenv("KUBEBUILDER_ASSETS", strings.TrimSuffix(stdout.String(), "\n"))
	env := &envtest.Environment{
		UseExistingCluster: new(false), ControlPlaneStartTimeout: testenv.Patience, ControlPlaneStopTimeout: testenv.Patience,
		CRDDirectoryPaths: []string{"../../test/testdata/widgets.yaml"}, ErrorIfCRDPathMissing: true,
	}
	env.CRDInstallOptions.MaxTime = testenv.Patience
	cfg, err := env.Start()
	t.Cleanup(func() { must(t, env.Stop()) })
	must(t, err)
	served, err := kubernetes.NewForConfigOrDie(cfg).Discovery().ServerVersion()
	must(t, err)
	if served.GitVersion != controlplane.KubernetesVersion || len(env.CRDs) == 0 {
		t.Errorf("got Kubernetes %s with %d CRDs", served.GitVersion, len(env.CRDs))
	}
}
