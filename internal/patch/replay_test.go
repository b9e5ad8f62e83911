package patch

import (
	"maps"
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"
)

// omitZero is the view of a type that omits the emptied struct "zero".
func omitZero(object Object) Object {
	seen := maps.Clone(object)
	delete(seen, "zero")
	return seen
}

func TestReplayMakesTheEditAndNoOther(t *testing.T) {
	for name, documents := range map[string][4]string{ // original, before, after, result
		"unknown and respelt values stay": {`{a: 1000m, x: 1}`, `{a: "1"}`, `{a: "1", b: 2}`, `{a: 1000m, b: 2, x: 1}`},
		"zero values are not added":       {`{}`, `{s: {a: 0, b: 0}, t: {}}`, `{s: {a: 1, b: 0}, t: {}}`, `{s: {a: 1}}`},
		"a null gives way":                {`{s: null}`, `{}`, `{s: {a: 1}}`, `{s: {a: 1}}`},
		"a removal is whole":              {`{s: {a: 1, x: 1}, t: 1}`, `{s: {a: 1}, t: 1}`, `{t: 1}`, `{t: 1}`},
		"items are followed as they move": {`{l: [{a: 1, x: 1}, {a: 2, x: 2}]}`, `{l: [{a: 1}, {a: 2}]}`, `{l: [{a: 2}]}`, `{l: [{a: 2, x: 2}]}`},
		"items are followed by name":      {`{l: [{name: a, x: 1}]}`, `{l: [{name: a}]}`, `{l: [{name: b}, {name: a, c: 1}]}`, `{l: [{name: b}, {name: a, c: 1, x: 1}]}`},
		"another name is another item":    {`{l: [{name: a, x: 1}]}`, `{l: [{name: a}]}`, `{l: [{name: b}]}`, `{l: [{name: b}]}`},
		"a nameless item by likeness":     {`{l: [{a: 1, x: 1}]}`, `{l: [{a: 1}]}`, `{l: [{a: 9}, {a: 1, b: 1}]}`, `{l: [{a: 9}, {a: 1, b: 1, x: 1}]}`},
		"or else by its place":            {`{l: [{a: 1, x: 1}, {a: 2, x: 2}]}`, `{l: [{a: 1}, {a: 2}]}`, `{l: [{a: 3}, {a: 4}]}`, `{l: [{a: 3, x: 1}, {a: 4, x: 2}]}`},
		"a removed item leaves nothing":   {`{l: [{a: 1, x: 1}, {a: 2, y2: 2}]}`, `{l: [{a: 1}, {a: 2}]}`, `{l: [{a: 2, b: 1}]}`, `{l: [{a: 2, b: 1, y2: 2}]}`},
		"likeness is deep":                {`{l: [{s: {a: 1}, x: 1}, {s: {a: 2}, x: 2}]}`, `{l: [{s: {a: 1}}, {s: {a: 2}}]}`, `{l: [{s: {a: 2, b: 1}}]}`, `{l: [{s: {a: 2, b: 1}, x: 2}]}`},
		"twins keep their order":          {`{l: [{x: 1}, {x: 2}]}`, `{l: [{}, {}]}`, `{l: [{a: 1}, {}, {}]}`, `{l: [{a: 1}, {x: 1}, {x: 2}]}`},
		"or else their places":            {`{l: [{x: 1}, {x: 2}]}`, `{l: [{}, {}]}`, `{l: [{a: 1}, {}]}`, `{l: [{a: 1, x: 1}, {x: 2}]}`},
		"a shorthand is spelt out":        {`{s: short}`, `{s: {a: short}}`, `{s: {a: short, b: 1}}`, `{s: {a: short, b: 1}}`},
		"emptying is no removal":          {`{zero: {a: 1, x: 1}}`, `{zero: {a: 1}}`, `{}`, `{zero: {x: 1}}`},
		"scalars":                         {`{l: [1000m, "2"]}`, `{l: ["1", "2"]}`, `{l: ["3", "1"]}`, `{l: ["3", 1000m]}`},
	} {
		var values [4]Object
		for i, document := range documents {
			if err := yaml.Unmarshal([]byte(document), &values[i]); err != nil {
				t.Fatal(err)
			}
		}
		if got := Replay(values[1], values[2], values[0], omitZero); !reflect.DeepEqual(got, values[3]) {
			t.Errorf("%s: got %v, want %v", name, got, values[3])
		}
	}
}

// Comparing each item with every other would take many minutes.
func TestReplayEditsEveryItemOfALongList(t *testing.T) {
	var original, before, after, want []any
	for i := range 10_000 {
		original, before = append(original, Object{"a": i, "x": i}), append(before, Object{"a": i})
		if i != 7 {
			after, want = append(after, Object{"a": i, "b": 1}), append(want, Object{"a": i, "b": 1, "x": i})
		}
	}
	if got := Replay(Object{"l": before}, Object{"l": after}, Object{"l": original}, omitZero); !reflect.DeepEqual(got["l"], want) {
		t.Error("an item has lost its unknown field, or gained another's")
	}
}
