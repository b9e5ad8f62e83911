package patch

import (
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) (object Object) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestDiffHoldsOnlyWhatChanged(t *testing.T) {
	for _, c := range []struct {
		before, after, want string
		replaces            bool
	}{
		{`{a: {b: 1}, l: [{x: 1}]}`, `{a: {b: 1}, l: [{x: 1}]}`, `null`, false},
		{`{a: null}`, `{b: null}`, `null`, false},
		{`{a: {b: 1, c: 2, d: 3}}`, `{a: {b: 1, c: 0}}`, `{a: {c: 0, d: null}}`, false},
		{`{a: 1}`, `{a: {}}`, `{a: {}}`, false},
		{`{l: [1, 2]}`, `{l: [1]}`, `{l: [1]}`, false},
		{`{a: {l: [{x: 1}]}}`, `{a: {l: [{x: 2}]}}`, `{a: {l: [{x: 2}]}}`, true},
	} {
		got := Diff(parse(t, c.before), parse(t, c.after))
		if !reflect.DeepEqual(got, parse(t, c.want)) || ReplacesObjects(got) != c.replaces {
			t.Errorf("%s to %s: got %v (replaces objects: %v), want %s", c.before, c.after, got, ReplacesObjects(got), c.want)
		}
	}
}

func TestRebaseKeepsWhatTheEditDidNotTouch(t *testing.T) {
	for name, c := range map[string]struct{ before, after, live, want string }{
		"fields":          {`{a: 1, b: 1, c: 1}`, `{a: 2, b: 1}`, `{a: 1, b: 9, c: 1, new: 1}`, `{a: 2, b: 9, new: 1}`},
		"nothing live":    {`{s: {a: 0, b: 0}}`, `{s: {a: 1, b: 0}}`, `{}`, `{s: {a: 1, b: 0}}`},
		"emptied labels":  {`{labels: {a: x}}`, `{}`, `{labels: {a: x, b: z}}`, `{labels: {b: z}}`},
		"changed item":    {`{l: [{name: a, v: 1}]}`, `{l: [{name: a, v: 2}]}`, `{l: [{name: a, v: 1, new: 1}]}`, `{l: [{name: a, v: 2, new: 1}]}`},
		"items of others": {`{l: [{type: a}, {type: b}]}`, `{l: [{type: b}, {type: c}]}`, `{l: [{type: a}, {type: d}]}`, `{l: [{type: c}, {type: d}]}`},
		"moved, no key":   {`{l: [{v: 1}, {v: 2, z: 0}]}`, `{l: [{v: 2, z: 0}]}`, `{l: [{v: 1}, {v: 2, new: 1}]}`, `{l: [{v: 2, new: 1}]}`},
		"changed, no key": {`{l: [{v: 1}]}`, `{l: [{v: 2}]}`, `{l: [{v: 1, new: 1}]}`, `{l: [{v: 2}]}`},
		"repeated key":    {`{l: [{name: a}]}`, `{l: [{name: a}, {name: a, v: 1}]}`, `{l: [{name: a, new: 1}]}`, `{l: [{name: a, new: 1}, {name: a, v: 1}]}`},
		"another type":    {`{l: [1]}`, `{l: [1, 2]}`, `{l: {a: 1}}`, `{l: [1, 2]}`},
	} {
		live := parse(t, c.live)
		if got := Rebase(parse(t, c.before), parse(t, c.after), live); !reflect.DeepEqual(got, parse(t, c.want)) {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
		if !reflect.DeepEqual(live, parse(t, c.live)) {
			t.Errorf("%s: live became %v", name, live)
		}
	}
}

func TestCopyHasTheTypesOfJSONAndSharesNothing(t *testing.T) {
	inner := Object{"int": 1, "whole": 80.0, "half": 0.5, "huge": 1e30}
	got := Copy(Object{"list": []any{inner}, "words": []string{"a"}})
	clear(inner)
	want := Object{"list": []any{Object{"int": int64(1), "whole": int64(80), "half": 0.5, "huge": 1e30}}, "words": []any{"a"}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}
