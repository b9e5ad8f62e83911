package patch

import (
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"
)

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
		"scalars":                         {`{l: [1000m, "2"]}`, `{l: ["1", "2"]}`, `{l: ["3", "1"]}`, `{l: ["3", 1000m]}`},
	} {
		var values [4]Object
		for i, document := range documents {
			if err := yaml.Unmarshal([]byte(document), &values[i]); err != nil {
				t.Fatal(err)
			}
		}
		if got := Replay(values[1], values[2], values[0]); !reflect.DeepEqual(got, values[3]) {
			t.Errorf("%s: got %v, want %v", name, got, values[3])
		}
	}
}
