package test

import (
	"flag"
	"io"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

func TestTheNamespacesFlagReplacesTheList(t *testing.T) {
	for args, want := range map[string]string{
		"--dry-run":          "preset",
		"--namespaces=a, b":  "a b",
		"--namespaces=":      "",
		"--namespaces=a,,b":  "remove the spare comma",
		"--namespaces=a,B_c": `"B_c", which cannot be a namespace`,
	} {
		opts, flags := settle.Options{Name: "operator", Namespaces: []string{"preset"}}, flag.NewFlagSet("", flag.ContinueOnError)
		flags.SetOutput(io.Discard)
		opts.BindFlags(flags)
		err := flags.Parse([]string{args})
		if err == nil {
			_, err = settle.NewManager(&rest.Config{}, opts)
		}
		if got := strings.Join(opts.Namespaces, " "); err == nil && got != want || err != nil && (want == "" || harness.Says(err, want) != nil) {
			t.Errorf("%s: got %q and error %v, want %q", args, got, err, want)
		}
	}
}

func TestConfigIsACopy(t *testing.T) {
	given := &rest.Config{UserAgent: "given", Impersonate: rest.ImpersonationConfig{UserName: "a", Groups: []string{"given"}}}
	mgr, err := settle.NewManager(given, settle.Options{Name: "operator"})
	harness.Must(t, err)
	for _, cfg := range []*rest.Config{given, mgr.Config()} {
		cfg.UserAgent, cfg.Impersonate.Groups[0] = "changed", "changed"
	}
	if got := mgr.Config(); got.UserAgent != "given" || got.Impersonate.Groups[0] != "given" {
		t.Errorf("got %v", got)
	}
}
