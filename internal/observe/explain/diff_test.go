package explain

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/internal/observe/redact"
)

func parse(t *testing.T, text string) (obj map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &obj); err != nil {
		t.Fatal(err)
	}
	return obj
}

func TestCompareNamesWhatChanged(t *testing.T) {
	for _, c := range []struct{ kind, before, after, want string }{
		{"Pod", `{spec: {containers: [{name: a, image: x}, {name: b, image: x}]}}`, `{spec: {containers: [{name: b, image: z}]}}`,
			`[{spec.containers[name=a].image "x" } {spec.containers[name=a].name "a" } {spec.containers[name=b].image "x" "z"}]`},
		{"Pod", `{args: [a, b]}`, `{args: [b, a]}`, `[{args [redacted] ["b","a"]}]`},
		{"Pod", `{hosts: [a, b]}`, `{hosts: [b, a]}`, `[{hosts ["a","b"] ["b","a"]}]`},
		{"Pod", `{env: [{name: a, value: old}]}`, `{env: [{name: a, value: new}]}`, `[{env[name=a].value [redacted] "new"}]`},
		{"ConfigMap", `{data: {a: "db://u:old@h"}}`, `{}`, `[{data.a "db://u:[redacted]@h" }]`},
		{"Pod", `{env: [{name: a}, {name: b}]}`, `{env: [{name: b}, {name: a}]}`, `[{env [redacted] [redacted]}]`},
		{"Pod", `{ports: [{name: a}, {name: b}]}`, `{ports: [{name: b}, {name: a}]}`, `[{ports [{"name":"a"},{"name":"b"}] [{"name":"b"},{"name":"a"}]}]`},
		{"Pod", `{metadata: {resourceVersion: "1"}}`, `{metadata: {resourceVersion: "2", labels: {a.b/c: d}}}`, `[{metadata.labels[a.b/c]  "d"}]`},
		{"Pod", `{}`, `{status: {conditions: [{type: Ready, status: "True", lastTransitionTime: now}]}}`, `[{status.conditions[type=Ready].status  "True"}]`},
		{"Pod", `{status: {conditions: [{type: Ready, lastTransitionTime: then}]}}`, `{status: {conditions: [{type: Ready, lastTransitionTime: now}]}}`,
			`[{status.conditions[type=Ready].lastTransitionTime "then" "now"}]`},
		{"Secret", `{data: {a: one}}`, `{data: {a: two}, metadata: {annotations: {b: two}, labels: {c: d}}}`,
			`[{data.a [redacted] [redacted]} {metadata.annotations.b  [redacted]} {metadata.labels.c  "d"}]`},
	} {
		if got := fmt.Sprint(Compare(Ref{Kind: c.kind}, parse(t, c.before), parse(t, c.after), redact.Union()).Fields); got != c.want {
			t.Errorf("%s to %s:\n got %s\nwant %s", c.before, c.after, got, c.want)
		}
	}
}

func TestDiffsAreBounded(t *testing.T) {
	after := map[string]any{}
	for i := range 100 {
		after[fmt.Sprint("field", i)] = strings.Repeat("x", 10_000)
	}
	if d := Compare(Ref{}, nil, after, redact.Union()); len(d.Fields) != maxFields || d.MoreFields != 100-maxFields || len(d.Fields[0].After) > maxValue {
		t.Errorf("got %d fields, %d more, and a value of %d bytes", len(d.Fields), d.MoreFields, len(d.Fields[0].After))
	}
}

func TestAnUnknownValueOfAKnownSecretIsMasked(t *testing.T) {
	var secrets redact.Values
	secrets.Add(&corev1.Secret{StringData: map[string]string{"user": "postgres", "password": "rotated"}})
	before, after := parse(t, `{image: "postgres:16", url: "postgres:forgotten@db"}`), parse(t, `{image: "postgres:17", url: "postgres:rotated@db"}`)
	want := `[{image "[redacted]:16" "[redacted]:17"} {url [redacted] "[redacted]:[redacted]@db"}]`
	if got := fmt.Sprint(Compare(Ref{}, before, after, secrets.Text).Fields); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
