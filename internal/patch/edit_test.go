package patch

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A sample has one field of each shape. No part of it knows the field x.
type sample struct {
	metav1.TypeMeta `json:",inline"`
	*Inlined
	A       int                 `json:"a,omitempty"`
	B       int                 `json:"b,omitempty"`
	CPU     []resource.Quantity `json:"cpu,omitempty"`
	Words   []string            `json:"words,omitempty"`
	Set     wordSet             `json:"set,omitempty"`
	Short   *shorthand          `json:"short,omitempty"`
	Map     map[string]int      `json:"map,omitempty"`
	Entries map[string]item     `json:"entries,omitempty"`
	Pointer *item               `json:"pointer,omitempty"`
	Zero    item                `json:"zero,omitzero"`
	Counts  *counts             `json:"counts,omitempty"`
	L       []item              `json:"l,omitempty"`
}

type Inlined struct {
	Inner item `json:"inner,omitzero"`
}

type item struct {
	Name   string `json:"name,omitempty"`
	Type   string `json:"type,omitempty"`
	Status string `json:"status,omitempty"`
	A      int    `json:"a,omitempty"`
	B      int    `json:"b,omitempty"`
	C      int    `json:"c,omitempty"`
	S      *item  `json:"s,omitempty"`
	L      []item `json:"l,omitempty"`
}

// counts are encoded even when they are zero.
type counts struct {
	A     int `json:"a"`
	Inner struct {
		B   int               `json:"b"`
		CPU resource.Quantity `json:"cpu"`
	} `json:"inner"`
	L []counts `json:"l"`
}

// A wordSet is encoded as a sorted list.
type wordSet map[string]bool

func (s wordSet) MarshalJSON() ([]byte, error) { return json.Marshal(slices.Sorted(maps.Keys(s))) }

func (s *wordSet) UnmarshalJSON(data []byte) error {
	var words []string
	err := json.Unmarshal(data, &words)
	*s = wordSet{}
	for _, word := range words {
		(*s)[word] = true
	}
	return err
}

// A shorthand is an item, or only its name.
type shorthand item

func (s *shorthand) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &s.Name)
	}
	return json.Unmarshal(data, (*item)(s))
}

func (s *sample) DeepCopyObject() runtime.Object { return s }

// editOf returns the edit that turns a sample, which was decoded from read, into after.
func editOf(t testing.TB, read, after Object) Edit {
	t.Helper()
	var versions [2]sample
	for i, content := range []Object{read, after} {
		if err := Into(content, &versions[i]); err != nil {
			t.Fatal(err)
		}
	}
	e, err := NewEdit(&versions[0], &versions[1])
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestApplyMakesTheEditAndNoOther(t *testing.T) {
	for name, c := range map[string]struct{ stored, after, want string }{
		"unknown and respelt values stay":  {`{cpu: [1000m], x: 1}`, `{cpu: ["1"], b: 2}`, `{cpu: [1000m], b: 2, x: 1}`},
		"zero values are not added":        {`{counts: {}}`, `{counts: {inner: {b: 1}}}`, `{counts: {inner: {b: 1}}}`},
		"a null gives way":                 {`{pointer: null}`, `{pointer: {a: 1}}`, `{pointer: {a: 1}}`},
		"a removal is whole":               {`{pointer: {a: 1, x: 1}, entries: {k: {a: 1, x: 1}, j: {}}}`, `{entries: {j: {}}}`, `{entries: {j: {}}}`},
		"emptying is no removal":           {`{zero: {a: 1, x: 1}, inner: {a: 1, x: 2}}`, `{}`, `{zero: {x: 1}, inner: {x: 2}}`},
		"emptying beside a removal":        {`{zero: {a: 1, x: 1, s: {x: 2}}, pointer: {x: 3}}`, `{}`, `{zero: {x: 1}}`},
		"a shorthand is spelt out":         {`{short: s}`, `{short: {name: s, b: 1}}`, `{short: {name: s, b: 1}}`},
		"scalars":                          {`{cpu: [1000m, "2"]}`, `{cpu: ["3", "1"]}`, `{cpu: ["3", 1000m]}`},
		"a list that the type sorts":       {`{set: [c, b, a]}`, `{set: [a, b]}`, `{set: [a, b]}`},
		"items are followed as they move":  {`{l: [{a: 1, x: 1}, {a: 2, x: 2}]}`, `{l: [{a: 2}]}`, `{l: [{a: 2, x: 2}]}`},
		"items are followed by name":       {`{l: [{name: a, x: 1}]}`, `{l: [{name: b}, {name: a, c: 1}]}`, `{l: [{name: b}, {name: a, c: 1, x: 1}]}`},
		"a repeated name":                  {`{l: [{name: a, a: 1, x: 1}, {name: a, a: 2, x: 2}]}`, `{l: [{name: a, a: 2, b: 1}]}`, `{l: [{name: a, a: 2, b: 1, x: 2}]}`},
		"another name is another item":     {`{l: [{name: a, a: 1, x: 1}]}`, `{l: [{name: b, a: 1}]}`, `{l: [{name: b, a: 1}]}`},
		"so is another condition":          {`{l: [{type: A, status: s, x: 1}]}`, `{l: [{type: B, status: s}]}`, `{l: [{type: B, status: s}]}`},
		"any other type may change":        {`{l: [{type: http, x: 1}]}`, `{l: [{type: HTTP}]}`, `{l: [{type: HTTP, x: 1}]}`},
		"a nameless item by likeness":      {`{l: [{a: 1, x: 1}]}`, `{l: [{a: 9}, {a: 1, b: 1}]}`, `{l: [{a: 9}, {a: 1, b: 1, x: 1}]}`},
		"or else by its place":             {`{l: [{a: 1, x: 1}, {a: 2, x: 2}]}`, `{l: [{a: 3}, {a: 4}]}`, `{l: [{a: 3, x: 1}, {a: 4, x: 2}]}`},
		"a removed item leaves nothing":    {`{l: [{a: 1, x: 1}, {a: 2, x: 2}]}`, `{l: [{a: 2, b: 1}]}`, `{l: [{a: 2, b: 1, x: 2}]}`},
		"nor to one that is added":         {`{l: [{a: 1, b: 7, x: 1}, {a: 2, b: 7, x: 2}]}`, `{l: [{a: 2, b: 7}, {a: 3, b: 7}]}`, `{l: [{a: 2, b: 7, x: 2}, {a: 3, b: 7}]}`},
		"likeness is deep":                 {`{l: [{s: {a: 1}, x: 1}, {s: {a: 2}, x: 2}]}`, `{l: [{s: {a: 2, b: 1}}]}`, `{l: [{s: {a: 2, b: 1}, x: 2}]}`},
		"and looks into lists":             {`{l: [{l: [{a: 1}], x: 1}, {l: [{a: 2, x: 3}], x: 2}]}`, `{l: [{l: [{a: 2, b: 1}]}]}`, `{l: [{l: [{a: 2, b: 1, x: 3}], x: 2}]}`},
		"but a list counts as one field":   {`{l: [{a: 1, b: 1, l: [{a: 1, b: 1, c: 1}], x: 1}, {a: 2, b: 2, x: 2}]}`, `{l: [{a: 2, b: 2, l: [{a: 1, b: 1, c: 1}]}]}`, `{l: [{a: 2, b: 2, l: [{a: 1, b: 1, c: 1}], x: 2}]}`},
		"equal items keep their order":     {`{l: [{x: 1}, {x: 2}]}`, `{l: [{a: 1}, {}, {}]}`, `{l: [{a: 1}, {x: 1}, {x: 2}]}`},
		"or else their places":             {`{l: [{x: 1}, {x: 2}]}`, `{l: [{a: 1}, {}]}`, `{l: [{a: 1, x: 1}, {x: 2}]}`},
		"an emptied list takes everything": {`{l: [{x: 1}]}`, `{}`, `{}`},
	} {
		stored := parse(t, c.stored)
		e := editOf(t, stored, parse(t, c.after))
		if got := e.Apply(stored); !reflect.DeepEqual(got, parse(t, c.want)) {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
		if got, conflict := e.Merge(stored); conflict != nil || !reflect.DeepEqual(got, parse(t, c.want)) {
			t.Errorf("%s: Merge got %v and %v, want %s", name, got, conflict, c.want)
		}
	}
}

func TestMergeKeepsBothEditsOrReportsAConflict(t *testing.T) {
	for name, c := range map[string]struct{ read, ours, theirs, want, conflict string }{
		"different fields":              {`{a: 1, b: 1}`, `{a: 2, b: 1}`, `{a: 1, b: 9, x: 1}`, `{a: 2, b: 9, x: 1}`, ""},
		"the same change":               {`{a: 1}`, `{a: 2}`, `{a: 2}`, `{a: 2}`, ""},
		"one field":                     {`{zero: {a: 1}}`, `{zero: {a: 2}}`, `{zero: {a: 3}}`, `{zero: {a: 2}}`, "zero.a"},
		"we empty a map":                {`{map: {a: 1}}`, `{}`, `{map: {a: 1, b: 1}}`, `{map: {b: 1}}`, ""},
		"they empty a map":              {`{map: {a: 1}}`, `{map: {a: 1, b: 1}}`, `{}`, `{map: {b: 1}}`, ""},
		"both make a map":               {`{}`, `{map: {a: 1}}`, `{map: {b: 1}}`, `{map: {a: 1, b: 1}}`, ""},
		"we remove what they change":    {`{map: {a: 1}}`, `{}`, `{map: {a: 2}}`, `{}`, "map.a"},
		"we empty a struct":             {`{zero: {a: 1}}`, `{}`, `{zero: {a: 1, b: 1}}`, `{zero: {b: 1}}`, ""},
		"we remove a struct":            {`{pointer: {a: 1}}`, `{}`, `{pointer: {a: 1, b: 1}}`, `{}`, "pointer"},
		"they remove a struct":          {`{pointer: {a: 1}}`, `{pointer: {a: 1, b: 1}}`, `{}`, `{pointer: {a: 1, b: 1}}`, "pointer"},
		"we empty a list":               {`{l: [{a: 1}]}`, `{}`, `{l: [{a: 1}, {a: 2}]}`, `{l: [{a: 2}]}`, ""},
		"both start a list":             {`{}`, `{l: [{a: 1}]}`, `{l: [{a: 2, x: 1}]}`, `{l: [{a: 1}, {a: 2, x: 1}]}`, ""},
		"both add the same item":        {`{}`, `{l: [{a: 1}, {a: 2}]}`, `{l: [{a: 1, x: 1}]}`, `{l: [{a: 1, x: 1}, {a: 2}]}`, ""},
		"both add one name":             {`{}`, `{l: [{name: a, a: 1}]}`, `{l: [{name: a, a: 2}]}`, `{l: [{name: a, a: 1}]}`, "l"},
		"they add before our item":      {`{l: [{a: 1, x: 1}]}`, `{l: [{a: 2}]}`, `{l: [{a: 7, x: 7}, {a: 1, x: 1}]}`, `{l: [{a: 7, x: 7}, {a: 2, x: 1}]}`, ""},
		"each changes its own item":     {`{l: [{a: 1}, {a: 2}]}`, `{l: [{a: 1}, {a: 2, b: 1}]}`, `{l: [{a: 1, c: 1}, {a: 2}]}`, `{l: [{a: 1, c: 1}, {a: 2, b: 1}]}`, ""},
		"both change a named item":      {`{l: [{name: a}]}`, `{l: [{name: a, b: 1}]}`, `{l: [{name: a, c: 1}]}`, `{l: [{name: a, b: 1, c: 1}]}`, ""},
		"both change a nameless item":   {`{l: [{a: 1}]}`, `{l: [{a: 1, b: 1}]}`, `{l: [{a: 1, c: 1}]}`, `{l: [{a: 1, b: 1}, {a: 1, c: 1}]}`, "l"},
		"they remove what we change":    {`{l: [{name: a}]}`, `{l: [{name: a, b: 1}]}`, `{}`, `{l: [{name: a, b: 1}]}`, "l"},
		"we remove an item they change": {`{l: [{name: a}]}`, `{}`, `{l: [{name: a, b: 1}]}`, `{}`, "l"},
		"or may have changed":           {`{l: [{a: 1}]}`, `{}`, `{l: [{a: 1, b: 1}]}`, `{l: [{a: 1, b: 1}]}`, "l"},
		"items by type":                 {`{l: [{type: a}, {type: b}]}`, `{l: [{type: b}, {type: c, status: s}]}`, `{l: [{type: a}, {type: d}]}`, `{l: [{type: c, status: s}, {type: d}]}`, ""},
		"words":                         {`{words: [a, b]}`, `{words: [b, c]}`, `{words: [a, b, d]}`, `{words: [b, c, d]}`, ""},
		"they reorder":                  {`{words: [a, b]}`, `{words: [a, b, c]}`, `{words: [b, a]}`, `{words: [b, a, c]}`, ""},
		"both reorder":                  {`{words: [a, b, c]}`, `{words: [b, a, c]}`, `{words: [a, c, b]}`, `{words: [b, a, c]}`, "words"},
		"theirs does not fit the type":  {`{a: 1}`, `{a: 2}`, `{a: 1, b: word}`, `{a: 2, b: word}`, ""},
	} {
		stored := parse(t, c.theirs)
		got, conflict := editOf(t, parse(t, c.read), parse(t, c.ours)).Merge(stored)
		if !reflect.DeepEqual(got, parse(t, c.want)) {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
		if (conflict == nil) != (c.conflict == "") || conflict != nil && !strings.Contains(conflict.Error(), " "+c.conflict+" ") {
			t.Errorf("%s: got the conflict %v, want one at %q", name, conflict, c.conflict)
		}
		if !reflect.DeepEqual(stored, parse(t, c.theirs)) {
			t.Errorf("%s: the stored object became %v", name, stored)
		}
	}
}

func TestMergeWithoutAGoTypeKeepsWhatOthersAddedToARemovedObject(t *testing.T) {
	e := Edit{Before: parse(t, `{m: {a: 1}, gone: {a: 1}}`), After: Object{}}
	if got, conflict := e.Merge(parse(t, `{m: {a: 1, b: 1}, gone: {a: 1}}`)); conflict != nil || !reflect.DeepEqual(got, parse(t, `{m: {b: 1}}`)) {
		t.Errorf("got %v and %v", got, conflict)
	}
}

func TestOnlyAnEditThatCouldDropAFieldNeedsTheStoredObject(t *testing.T) {
	for _, c := range []struct {
		before, after string
		want          bool
	}{
		{`{a: 1, l: [{a: 1}], words: [a]}`, `{a: 2, l: [{a: 1}], words: [a, b]}`, false},
		{`{map: {a: 1}, pointer: {a: 1}, l: [{a: 1}]}`, `{}`, false},
		{`{}`, `{l: [{a: 1}]}`, false},
		{`{l: [{a: 1}]}`, `{l: [{a: 1}, {a: 2}]}`, true},
		{`{l: [{a: 1}]}`, `{l: [{a: 2}]}`, true},
		{`{zero: {a: 1}}`, `{}`, true},
	} {
		if got := editOf(t, parse(t, c.before), parse(t, c.after)).NeedsStored(); got != c.want {
			t.Errorf("%s to %s: got %v", c.before, c.after, got)
		}
	}
}

func TestCompleteAddsZerosAtAnyDepth(t *testing.T) {
	got := Edit{Type: TypeOf(&sample{})}.Complete(parse(t, `{counts: {x: 1, l: [{a: 1, inner: {cpu: 1000m}}]}}`))
	want := `{counts: {x: 1, a: 0, inner: {b: 0, cpu: "0"}, l: [{a: 1, inner: {b: 0, cpu: 1000m}}]}}`
	if !reflect.DeepEqual(got, parse(t, want)) {
		t.Errorf("got %v, want %s", got, want)
	}
}
