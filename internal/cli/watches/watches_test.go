package watches

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func read(t *testing.T, text string) ([]*Watch, error) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("watches.yaml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read("watches.yaml", Type{Markers: []string{"chart"}, Open: func(*Watch) (Content, error) { return nil, nil }})
}

const entry = "- group: shop.example.com\n  version: v1\n  kind: Site\n  chart: site\n"

func TestAFileIsReadAsItIsSaved(t *testing.T) {
	text := "---\n# A comment.\n" + entry + "  reconcilePeriod: 0s\n  selector:\n    matchLabels: {a: b}\n" + strings.Replace(entry, "shop", "blog", 1)
	watches, err := read(t, "\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(watches[0].Kind, watches[0].selector, *watches[0].period, nameOf(watches[0], nil), len(nameOf(watches[1], watches[:1])))
	if want := "shop.example.com/v1, Kind=Site a=b 0s site 13\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMistakesInAFileAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "has no entry",
		"kind: Site":                           "watches.yaml:1: it must be a list",
		"- Site":                               "watches.yaml:1: an entry must be",
		entry + "  chrat: x":                   `watches.yaml:5: there is no key "chrat"`,
		entry + "  reconcilePeriod: 30":        "watches.yaml:5: reconcilePeriod must be a time",
		entry + "  selector: {a: b}":           "watches.yaml:5: selector must be a label selector",
		entry + "  maxConcurrentReconciles: 0": "watches.yaml:5: maxConcurrentReconciles must be",
		entry + entry:                          "watches.yaml:7: Site.shop.example.com has an entry already",
		entry + "- {kind: A, chart: a}":        "watches.yaml:5: the version",
		entry + "- kind: A":                    "watches.yaml:5: the entry has nothing to run",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestTheSDKsFlagsAreHonouredOrRefusedByName(t *testing.T) {
	for line, want := range map[string]string{
		"": "false  false info  [a b] 0s 0",
		"--leader-elect --leader-election-id=x --metrics-secure --metrics-require-rbac": "true x true info  [a b] 0s 0",
		"--enable-leader-election --zap-log-level=2 --zap-encoder=console":              "true  false debug text [a b] 0s 0",
		"--reconcile-period=1m --max-concurrent-reconciles=2 --namespaces=c":            "false  false info  [c] 1m0s 2",
		"--metrics-require-rbac":                  "--metrics-require-rbac cannot",
		"--enable-http2":                          "--enable-http2 cannot",
		"--zap-time-encoding=epoch":               "--zap-time-encoding cannot",
		"--zap-stacktrace-level=info":             "--zap-stacktrace-level cannot",
		"--zap-log-level=loud":                    "--zap-log-level is",
		"--leader-elect-resource-lock=configmaps": "--leader-elect-resource-lock can only",
	} {
		set := pflag.NewFlagSet("run", pflag.ContinueOnError)
		flags := BindFlags(set)
		if err := set.Parse(strings.Fields(line)); err != nil {
			t.Fatal(err)
		}
		s, err := flags.Settings(func(name string) string { return map[string]string{"WATCH_NAMESPACE": "a, b"}[name] })
		o := s.Options
		got := fmt.Sprintln(o.LeaderElection, o.LeaseName, o.MetricsSecure, o.LogLevel, o.LogFormat, o.Namespaces, s.Period, s.Workers)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}
