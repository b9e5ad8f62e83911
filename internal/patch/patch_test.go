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
	return Copy(object)
}

func TestDiffHoldsOnlyWhatChanged(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{`{a: {b: 1}, l: [{x: 1}]}`, `{a: {b: 1}, l: [{x: 1}]}`, `null`},
		{`{a: null}`, `{b: null}`, `null`},
		{`{a: {b: 1, c: 2, d: 3}}`, `{a: {b: 1, c: 0}}`, `{a: {c: 0, d: null}}`},
		{`{a: 1}`, `{a: {}}`, `{a: {}}`},
		{`{l: [1, 2]}`, `{l: [1]}`, `{l: [1]}`},
		{`{a: {l: [{x: 1}]}}`, `{a: {l: [{x: 2}]}}`, `{a: {l: [{x: 2}]}}`},
	} {
		got := Diff(parse(t, c.before), parse(t, c.after))
		if !reflect.DeepEqual(got, parse(t, c.want)) {
			t.Errorf("%s to %s: got %v, want %s", c.before, c.after, got, c.want)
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
