package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// TestMain lets the test binary stand in for the benchmark's child processes.
func TestMain(m *testing.M) {
	if _, ok := os.LookupEnv(trialVariable); ok {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestEveryContenderIsMeasuredOnEveryKind(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	var out strings.Builder
	if err := compare(t.Context(), options{objects: 50, runs: 1, kinds: kindNames()}, &out, t.Output()); err != nil {
		t.Fatal(err)
	}
	figures := regexp.MustCompile(`(?m)^  \S.* [1-9]\d* B `).FindAllString(out.String(), -1)
	if want := len(kinds()) * len(contenders()); len(figures) != want {
		t.Errorf("the report has %d heap figures, want %d:\n%s", len(figures), want, &out)
	}
}

func TestTheReportShowsMediansAndRatios(t *testing.T) {
	var out strings.Builder
	if err := report(&out, []row{{"heap", "B", [][]float64{{9, 1, 2}, {30, 20, 10}, {5, 5, 5}}}}); err != nil {
		t.Fatal(err)
	}
	want := "settle 2 B 1 to 9 1.0 controller-runtime 20 B 10 to 30 10.0"
	if got := strings.Join(strings.Fields(out.String()), " "); !strings.Contains(got, want) {
		t.Errorf("got %q, want it to hold %q", got, want)
	}
}

func TestAnUnknownKindNamesTheChoices(t *testing.T) {
	err := compare(t.Context(), options{objects: 1, runs: 1, kinds: []string{"nodes"}}, t.Output(), t.Output())
	if err == nil || !strings.Contains(err.Error(), "choose from pods") {
		t.Errorf("got %v", err)
	}
}
