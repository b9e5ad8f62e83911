package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// TestMain lets the test binary stand in for the benchmark's child processes.
func TestMain(m *testing.M) {
	if os.Getenv(trialVariable) != "" {
		main()
		return
	}
	ctrllog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

func runBench(t *testing.T, args string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	t.Parallel()
	var out strings.Builder
	if err := run(t.Context(), strings.Fields(args), &out, t.Output()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestEveryRowIsMeasured(t *testing.T) {
	t.Parallel()
	for args, p := range map[string]plan{
		"-objects 50 -runs 1":            {Objects: 50},
		"-objects 50 -runs 1 -ctrlcache": {Objects: 50, Ctrlcache: true},
		"-objects 50 -reach":             {Objects: 50, Reach: true, Runs: 1},
		"-objects 50 -runs 1 -growth":    {Objects: 50, Growth: true},
	} {
		t.Run(args, func(t *testing.T) {
			out := runBench(t, args)
			for _, table := range tables(p) {
				for _, r := range table.rows {
					if !strings.Contains(out, "| "+r.title+" ") {
						t.Errorf("no scenario records %q, so the report lacks %q", r.metric, r.title)
					}
				}
			}
		})
	}
}

func TestQuickReadsRecordingsAndChurnReplacesEveryPod(t *testing.T) {
	for args, want := range map[string]string{
		"-objects 50 -quick -only applications": "| Live heap per custom resource ",
		"-objects 50 -churn 1s":                 "| The same during replacement 4 ",
	} {
		t.Run(args, func(t *testing.T) {
			if out := runBench(t, args); !strings.Contains(out, want) {
				t.Errorf("the report lacks %q:\n%s", want, out)
			}
		})
	}
}

func TestProfilesGoToANewDirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "profiles")
	runBench(t, "-objects 50 -quick -only databases -profiles "+dir)
	for _, name := range []string{"databases-0.pprof", "idle-0.pprof", "idle-1.pprof"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Size() == 0 {
			t.Errorf("%s is missing or empty: %v", name, err)
		}
	}
}

func TestBadFlagsNameTheFix(t *testing.T) {
	for args, want := range map[string]string{
		"-only nodes":         "choose from pods",
		"-only (":             "-only: ",
		"-objects 7":          "multiple of 50",
		"-runs -1":            "cannot be negative",
		"-quick -write":       "leave out -quick",
		"-churn 1m -quick":    "leave out -quick",
		"-reach -growth":      "-reach has scenarios of its own",
		"-profiles main.go/x": "-profiles: ",
		"pods":                "use -only",
		"-write":              "from the root of the repository",
	} {
		if err := run(t.Context(), strings.Fields(args), t.Output(), t.Output()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
