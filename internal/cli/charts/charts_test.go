package charts

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/settle-k8s/settle/internal/cli/watches"
)

func openShop(t *testing.T, more string) (*entry, error) {
	shop, err := filepath.Abs("../../../helm/testdata/shop")
	file := filepath.Join(t.TempDir(), "watches.yaml")
	if err == nil {
		err = os.WriteFile(file, fmt.Appendf(nil, "- group: a.b\n  version: v1\n  kind: Shop\n  chart: %q\n%s", shop, more), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	entries, err := watches.Read(file, Type())
	if err != nil {
		return nil, err
	}
	return entries[0].Content.(*entry), nil
}

func TestOverridesAreExpandedAndWin(t *testing.T) {
	t.Setenv("IMAGE", "team/shop:1.10")
	e, err := openShop(t, `  overrideValues: {image.name: $IMAGE, image.tag: '{{ ("$IMAGE" | split ":")._1 }}', port: 80}`)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintf("%q", overlay(map[string]any{"image": map[string]any{"tag": "2", "pull": "$IMAGE"}}, e.overrides))
	if want := `map["image":map["name":"team/shop:1.10" "pull":"$IMAGE" "tag":"1.10"] "port":"80"]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWhatCannotBeHonouredIsRefusedByName(t *testing.T) {
	for line, want := range map[string]string{
		"watchDependentResources: false":    ":5: watchDependentResources cannot be false",
		"dryRunOption: client":              ":5: dryRunOption can only be server",
		"overrideValues: {tag: 1.10}":       ":5: put the value of tag in quotes",
		"overrideValues: {a: {b: c}}":       ":5: a must be one value",
		"overrideValues: {a: 'hunter2,x'}":  ":5: a and its value must be",
		"overrideValues: {a: '{{ nope }}'}": `"nope" not defined`,
	} {
		if _, err := openShop(t, "  "+line); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestRulesCoverWhatTheChartCanRender(t *testing.T) {
	e, err := openShop(t, "")
	if err != nil {
		t.Fatal(err)
	}
	needs, err := e.Needs(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, rule := range needs.Rules {
		got = append(got, strings.Replace(fmt.Sprint(rule.Resources[0], rule.Verbs), fmt.Sprint(manage()), "", 1))
	}
	// The Ingress is behind a switch, the Job is a hook, the Pod is only a test, and the ClusterRole grants nodes.
	const want = "configmaps resourcequotas[get list watch] secrets serviceaccounts customresourcedefinitions[create get] deployments jobs ingresses clusterroles shelves nodes[get]"
	if strings.Join(got, " ") != want {
		t.Errorf("got  %s\nwant %s", strings.Join(got, " "), want)
	}
	if replicas := needs.Spec.Properties["replicas"]; replicas.Type != "integer" || *replicas.Minimum != 0 || replicas.Description == "" {
		t.Errorf("the schema of replicas is %v", replicas)
	}
}
