package main

import (
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/settle-k8s/settle/internal/testenv"
)

// TestMain puts the test binary on PATH, as the settle command.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"settle": main})
}

func TestMistakesAreRefusedBeforeAnythingStarts(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("bad.yaml", []byte("kind: Pod\nspec:\n\tx: y\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		args string
		code int
		want string
	}{
		{"deb", exitUsage, "Did you mean this?"},
		{"create api --group shop", exitUsage, "Did you mean this?\n\tadd"},
		{"completion bsh", exitUsage, "bsh"},
		{"completion", exitUsage, "name a shell"},
		{"help deb", exitUsage, "deb"},
		{"help add apis", exitUsage, "apis"},
		{"init --repo a.b/c", exitUsage, "with --module"},
		{"add api --namespaced=false", exitUsage, "--cluster-scoped"},
		{"init --module a.b/admin --domain a.b", exitUsage, "ClusterRole"},
		{"dev --colour", exitUsage, "settle dev --help"},
		{"dev extra", exitUsage, "extra"},
		{"dev --data=", exitUsage, "not empty"},
		{"dev --apply bad.yaml", exitFailure, "bad.yaml:3: "},
		{"dev --apply missing.yaml", exitFailure, "missing.yaml"},
		{"dev --kubeconfig bad.yaml", exitFailure, "choose another file"},
		{"dev --run", exitFailure, "settle init"},
		{"dev --run extra", exitUsage, `after "--run --"`},
		{"dev --run --no-project", exitUsage, "no-project"},
		{"dev --assets --bare", exitUsage, "no other flag"},
		{"check -- true", exitUsage, `"step" not set`},
		{"check --step a.yaml b.yaml -- true", exitUsage, "a --step of its own"},
		{"check --step bad.yaml --faults flood -- true", exitUsage, "flood"},
		{"check --step bad.yaml --ignore App: -- true", exitUsage, "--ignore needs"},
		{"check --step bad.yaml -- true", exitFailure, "bad.yaml:3: "},
		{"generate", exitFailure, "settle init"},
		{"build", exitUsage, "image, chart, bundle or installer"},
		{"build image", exitUsage, "--output or --push"},
		{"build image -o image --label a", exitUsage, "KEY=VALUE"},
		{"build chart", exitUsage, `"output" not set`},
		{"build chart --output=", exitUsage, "not empty"},
		{"build bundle -o bundle", exitFailure, "settle init"},
		{"add", exitUsage, "api, controller or webhook"},
		{"add apis", exitUsage, "apis"},
		{"add webhook", exitUsage, `"kind" not set`},
		{"init --helm chart --module a.b/c --domain a.b", exitUsage, "none of the others"},
		{"init --module a.b/c --domain a.b --kind A", exitUsage, "go with --helm"},
		{"init --helm absent --domain a.b", exitFailure, "loading the chart absent"},
		{"run --enable-http2", exitUsage, "--enable-http2 cannot be honoured"},
		{"run --watches-file bad.yaml", exitFailure, "bad.yaml:3"},
		{"init --module a.b/c", exitUsage, `"domain" not set`},
		{"init --module a.b/c --domain Example.com", exitUsage, "lower case"},
		{"init --module a.b/c --domain x.k8s.io", exitUsage, "reserved"},
		{"init --module a.b/../c --domain a.b", exitUsage, "module"},
		{"init --module a.b/3d --domain a.b", exitUsage, "--name"},
		{"init --module a.b/c --domain a.b --settle-path .", exitUsage, "not a checkout"},
		{"init --module a.b/c --domain a.b --settle-path=", exitUsage, "not empty"},
		{"dev --data .", exitFailure, "not a saved cluster"},
	} {
		var stdout, stderr strings.Builder
		code := run(t.Context(), strings.Fields(test.args), &stdout, &stderr)
		if code != test.code || !strings.Contains(stderr.String(), test.want) {
			t.Errorf("settle %s: got exit code %d and %q, want %d and %q", test.args, code, stderr.String(), test.code, test.want)
		}
	}
	if files, err := os.ReadDir("."); err != nil || len(files) != 1 {
		t.Errorf("something was written: %v, %v", files, err)
	}
}

func TestShellQuote(t *testing.T) {
	for path, want := range map[string]string{
		"/a/settle.kubeconfig": "/a/settle.kubeconfig",
		"/it's $HOME/k":        `'/it'\''s $HOME/k'`,
	} {
		if got := shellQuote(path); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestHelpVersionAndCompletion(t *testing.T) {
	for args, want := range map[string]string{
		"version":                    "Kubernetes v1.",
		"completion bash":            "__start_settle",
		"help add api":               "settle add api --group shop",
		"__complete status -o j":     "json",
		"__complete init --module e": "NoFileComp",
		"__complete add we":          "webhook",
		"__complete generate --che":  "--check",
	} {
		var output strings.Builder
		if code := run(t.Context(), strings.Fields(args), &output, &output); code != 0 || !strings.Contains(output.String(), want) {
			t.Errorf("settle %s: got exit code %d and %q, want %q", args, code, &output, want)
		}
	}
}

func TestCommandsAreAsRecordedAndHaveExamples(t *testing.T) {
	var names []string
	for commands := []*cobra.Command{newRootCommand()}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		cmd := commands[0]
		if cmd.Example == "" {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		names = append(names, cmd.CommandPath())
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if names = append(names, cmd.CommandPath()+" --"+f.Name); f.Shorthand != "" {
				names = append(names, cmd.CommandPath()+" -"+f.Shorthand)
			}
		})
	}
	testenv.Recorded(t, "../../internal/api/record/commands.txt", names)
}
