package patch

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A layout is what encoding/json makes of a Go type. Working that out is slower than walking a value, so it is done once.
type layout struct {
	encodes bool    // the type, or a pointer to it, makes its own encoding
	elem    *layout // of a pointer, list or map
	fields  []field // of a struct: those that are encoded
}

type field struct {
	*layout
	index               int
	name                string // empty if its own fields stand in its place
	omitEmpty, omitZero bool
}

// layouts remembers the layout of each reflect.Type, which depends on nothing else.
var layouts sync.Map

func layoutOf(t reflect.Type) *layout {
	known, _ := layouts.Load(t)
	l, ok := known.(*layout)
	if !ok {
		l = newLayout(t, map[reflect.Type]*layout{})
		layouts.Store(t, l)
	}
	return l
}

// newLayout finds the types that it has begun on in begun, since a type may contain itself.
func newLayout(t reflect.Type, begun map[reflect.Type]*layout) *layout {
	if l := begun[t]; l != nil {
		return l
	}
	pointer := reflect.PointerTo(t)
	l := &layout{encodes: pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]())}
	begun[t] = l
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		l.elem = newLayout(t.Elem(), begun)
	case reflect.Struct:
		for declared := range t.Fields() {
			if f, encoded := fieldOf(declared); encoded {
				f.layout = newLayout(declared.Type, begun)
				l.fields = append(l.fields, f)
			}
		}
	}
	return l
}

func fieldOf(declared reflect.StructField) (f field, encoded bool) {
	t, tag := declared.Type, declared.Tag.Get("json")
	embedsFields := declared.Anonymous && (t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct)
	words := strings.Split(tag, ",")
	f = field{index: declared.Index[0], name: words[0], omitEmpty: slices.Contains(words[1:], "omitempty"), omitZero: slices.Contains(words[1:], "omitzero")}
	if !embedsFields {
		f.name = cmp.Or(f.name, declared.Name)
	}
	return f, tag != "-" && (declared.IsExported() || embedsFields)
}

// methodsOf returns v with all methods that encoding/json would find, or nil if it may not call them.
func methodsOf(v reflect.Value) any {
	switch {
	case !v.CanInterface():
		return nil
	case v.CanAddr():
		return v.Addr().Interface()
	}
	return v.Interface()
}

// Field returns the field of a struct that is encoded as name, if there is one.
func Field(v reflect.Value, name string) reflect.Value {
	if v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	for _, f := range layoutOf(v.Type()).fields {
		if f.name == name && v.Field(f.index).CanInterface() {
			return v.Field(f.index)
		}
		if f.name == "" {
			if inlined := Field(v.Field(f.index), name); inlined.IsValid() {
				return inlined
			}
		}
	}
	return reflect.Value{}
}
