package build

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

const exampleImage = "registry.example.com/team/operator:1.2.0"

func must[V any](v V, err error) func(*testing.T) V {
	return func(t *testing.T) V {
		t.Helper()
		harness.Must(t, err)
		return v
	}
}

func releaseOf(t *testing.T, p *project.Project, image string) *Release {
	t.Helper()
	return must(New(p, must(generate.Run(t.Context(), p))(t).Parts, Options{Image: image}))(t)
}

// database has admission and conversion webhooks, and a program to run.
func database(t *testing.T) *Release {
	return releaseOf(t, must(project.Open("../../../examples/database"))(t), exampleImage)
}

func awkward(t *testing.T) *Release {
	p := project.New(must(filepath.Abs("testdata/awkward"))(t), "awkward", "example.com")
	p.Description, p.Monitoring = "Says {{ fail \"no\" }}:\n- and more", true
	return releaseOf(t, p, exampleImage)
}

// tiny has no dependencies, and so is quick to compile for any platform.
func tiny(t *testing.T, image string) *Release {
	dir := t.TempDir()
	writeFile(t, dir, "go.mod", "module example.com/tiny\n\ngo 1.26.0\n")
	writeFile(t, dir, "main.go", "package main\n\nfunc main() { println(\"tiny\") }\n")
	return releaseOf(t, project.New(dir, "tiny", "example.com"), image)
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	file := filepath.Join(dir, name)
	harness.Must(t, os.MkdirAll(filepath.Dir(file), 0o755))
	harness.Must(t, os.WriteFile(file, []byte(text), 0o644))
	return file
}

// try runs a program that can find no cluster, settings or credentials of the user's. Its error holds what it printed.
func try(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), args...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir(), "XDG_RUNTIME_DIR=" + t.TempDir(), "KUBECONFIG=" + os.DevNull}, &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s%s", program, strings.Join(args, " "), err, stdout, &stderr)
	}
	return string(stdout), nil
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	return must(try(t, program, args...))(t)
}
