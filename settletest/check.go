package settletest

import (
	"errors"
	"flag"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/internal/sim/check"
)

var (
	replayFlag = flag.String("settletest.replay", "", "play only the `run` that a failed Check named, and print its whole story")
	seedsFlag  = flag.Int("settletest.seeds", 1, "repeat each Check with this `number` of seeds")
	roleFlag   = flag.Bool("settletest.role", false, "print the smallest RBAC role that each Check or Play needed")
)

func init() { check.HookIntoProcess() }

// Check finds the bugs that only a crash or a retry brings out. It plays
// scenario twice without faults, and then once more for each [Fault] at each of
// the controller's writes and outside calls. Every run must
//
//   - settle, and keep its invariants all the way;
//   - be, at each [Run.Settle], in the state that the clean run was in, times
//     and random values aside;
//   - change nothing more when the controller is restarted.
//
// It also derives runs from the scenario's steps; see [Variation]. Each distinct
// finding fails the test, with its story, the flag that replays it, and a name for [Accept].
//
// Each run has a new cluster, and calls scenario anew, so make all state inside
// it. Unless [RealCluster] is given, the cluster is simulated and the run is in a
// testing/synctest bubble of its own, where waiting takes no time.
func Check(t *testing.T, scenario func(r *Run), opts ...Option) {
	t.Helper()
	report, err := play(t, check.Check, scenario, opts)
	if findings, ok := errors.AsType[check.Findings](err); ok {
		t.Fatal(findings.Text(func(f *check.Finding) string {
			advice := fmt.Sprintf("\nTo replay it: go test -run %s -settletest.replay=%s", shellQuote(pattern(t.Name())), shellQuote(f.ID))
			if !f.Blocks {
				advice += fmt.Sprintf("\nTo accept it: settletest.Accept(%q)", f.Name)
			}
			return advice
		}))
	}
	conclude(t, "Check", report, err)
	if report.Story != "" {
		t.Logf("The replayed run passed:\n%s", report.Story)
	}
	t.Logf("%d runs passed.", report.Runs)
}

// Play plays scenario once, with only the faults that it asks for with
// [Run.Inject]. It is for everyday tests, which say themselves what is right.
func Play(t *testing.T, scenario func(r *Run), opts ...Option) {
	t.Helper()
	report, err := play(t, check.Play, scenario, opts)
	conclude(t, "Play", report, err)
}

type player func(*testing.T, func(*check.Cluster), check.Options) (check.Report, error)

func play(t *testing.T, player player, scenario func(*Run), opts []Option) (check.Report, error) {
	t.Helper()
	if scenario == nil {
		return check.Report{}, errors.New("the scenario is nil; pass a function that starts a controller")
	}
	options := check.Options{Seeds: *seedsFlag, Replay: *replayFlag}
	for _, opt := range opts {
		if opt == nil {
			continue
		}
		if err := opt.applyToScenario(&options); err != nil {
			return check.Report{}, err
		}
	}
	if options.Real && testing.Short() {
		t.Skip("needs a control plane, which -short leaves out")
	}
	report, err := player(t, func(r *check.Cluster) { scenario(&Run{r}) }, options)
	for _, note := range report.Notes(options) {
		t.Log(note)
	}
	return report, err
}

func conclude(t *testing.T, name string, report check.Report, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("settletest.%s: %v", name, err)
	}
	if *roleFlag {
		role, err := yaml.Marshal(map[string]any{
			"apiVersion": "rbac.authorization.k8s.io/v1",
			"kind":       "ClusterRole",
			"metadata":   map[string]string{"name": "controller"},
			"rules":      report.Role.Rules(),
		})
		if err != nil {
			t.Fatalf("settletest.%s: %v", name, err)
		}
		fmt.Printf("---\n# What %s needed.\n%s", t.Name(), role) // not indented as a log would be
	}
}

// pattern returns the argument of -run that selects one test.
func pattern(test string) string {
	parts := strings.Split(test, "/")
	for i, part := range parts {
		parts[i] = "^" + regexp.QuoteMeta(part) + "$"
	}
	return strings.Join(parts, "/")
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
