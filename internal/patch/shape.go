package patch

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
)

// A shape is what a Go type says about one place in an object. The zero shape says nothing.
type shape struct {
	goType reflect.Type // never a pointer
	// removable is set for a pointer and for a map's entry. Such a value is missing
	// from the JSON because it was removed. Any other may only have been emptied.
	removable bool
	// custom is set at and below a type that encodes or decodes itself.
	custom bool
}

func shapeOf(goType reflect.Type) shape { return shape{}.below(goType) }

func (s shape) below(goType reflect.Type) shape {
	if goType == nil {
		return shape{custom: s.custom}
	}
	removable := goType.Kind() == reflect.Pointer
	for goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	methods := reflect.PointerTo(goType)
	custom := s.custom || methods.Implements(reflect.TypeFor[json.Marshaler]()) || methods.Implements(reflect.TypeFor[json.Unmarshaler]())
	return shape{goType, removable, custom}
}

func (s shape) is(kind reflect.Kind) bool { return s.goType != nil && s.goType.Kind() == kind }

// field returns the shape of an object's field.
func (s shape) field(name string) shape {
	switch {
	case s.is(reflect.Map):
		return s.below(reflect.PointerTo(s.goType.Elem()))
	case s.is(reflect.Struct):
		return s.below(fieldType(s.goType, name))
	}
	return s.below(nil)
}

// item returns the shape of a list's items.
func (s shape) item() shape {
	if s.is(reflect.Slice) || s.is(reflect.Array) {
		return s.below(s.goType.Elem())
	}
	return s.below(nil)
}

// align returns, for each item of seen, the stored item that it was decoded from.
func (s shape) align(stored, seen []any) []any {
	if !s.custom && len(stored) == len(seen) {
		return stored
	}
	aligned := make([]any, len(seen)) // the type may sort, drop or add items
	for i, from := range follow(stored, seen) {
		if aligned[i] = seen[i]; from >= 0 {
			if _, ok := stored[from].(Object); ok {
				aligned[i] = stored[from]
			}
		}
	}
	return aligned
}

// fieldType returns the type of the struct's field that is encoded as name, or nil.
func fieldType(structType reflect.Type, name string) reflect.Type {
	var inlined reflect.Type
	for field := range structType.Fields() {
		tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if tag == "" && field.Anonymous {
			if inner := shapeOf(field.Type); inlined == nil && inner.is(reflect.Struct) && inner.goType != structType {
				inlined = fieldType(inner.goType, name)
			}
		} else if cmp.Or(tag, field.Name) == name && field.IsExported() {
			return field.Type
		}
	}
	return inlined
}
