package main

import (
	"os"
	"strings"
	"testing"
)

// runMainVariable makes the test binary act as the settle command.
const runMainVariable = "SETTLE_TEST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(runMainVariable) != "" {
		main()
	}
	m.Run()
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
		{"dev --colour", exitUsage, "settle dev --help"},
		{"dev extra", exitUsage, "extra"},
		{"dev --data=", exitUsage, "not empty"},
		{"dev --apply bad.yaml", exitFailure, "bad.yaml:3: "},
		{"dev --apply missing.yaml", exitFailure, "missing.yaml"},
		{"dev --kubeconfig bad.yaml", exitFailure, "choose another file"},
		{"dev --data .", exitFailure, "not a saved cluster"},
	} {
		var stdout, stderr strings.Builder
		code := run(t.Context(), strings.Fields(test.args), &stdout, &stderr)
		if code != test.code || !strings.Contains(stderr.String(), test.want) {
			t.Errorf("settle %s: got exit code %d and %q, want %d and %q", test.args, code, stderr.String(), test.code, test.want)
		}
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
