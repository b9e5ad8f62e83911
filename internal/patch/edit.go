package patch

import (
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// An Edit is a change that was made to a Go value. Its methods repeat that change
// on the object as it is stored, and make no other: the result keeps the fields
// that the Go type lacks or spells differently, and gains none of its zero values.
//
// They change none of their arguments, but their results share values with them.
type Edit struct {
	Before, After Object       // as [Content] gives them, or the same top-level fields of each
	Type          reflect.Type // as [TypeOf] gives it
}

// TypeOf returns the Go type that limits what obj can hold, or nil if obj can hold any field.
func TypeOf(obj runtime.Object) reflect.Type {
	if _, ok := obj.(*unstructured.Unstructured); ok || obj == nil {
		return nil
	}
	return reflect.TypeOf(obj)
}

// NewEdit returns the edit that turned before into after.
func NewEdit(before, after runtime.Object) (e Edit, err error) {
	e.Type = TypeOf(after)
	if e.Before, err = Content(before); err == nil {
		e.After, err = Content(after)
	}
	return e, err
}

// Apply repeats e on stored, which is what e.Before was decoded from.
func (e Edit) Apply(stored Object) Object {
	return new(merger).object(e.Before, e.After, e.Before, stored, shapeOf(e.Type))
}

// Merge repeats e on stored, which others may have changed since e.Before was read,
// and keeps their changes too. If the two cannot both be kept, conflict names the
// place, and the result has e's change there.
func (e Edit) Merge(stored Object) (merged Object, conflict error) {
	seen := stored
	if !reflect.DeepEqual(stored, e.Before) {
		if view, err := e.View(stored); err == nil { // or else all that e.Before lacks counts as their change
			seen = view
		}
	}
	var m merger
	merged = m.object(e.Before, e.After, seen, stored, shapeOf(e.Type))
	return merged, m.conflict
}

// NeedsStored reports whether sending Diff(e.Before, e.After) could drop a field that the
// Go type lacks. A merge patch replaces a list whole, and removes an emptied struct whole.
func (e Edit) NeedsStored() bool {
	var m merger
	m.object(e.Before, e.After, e.Before, e.Before, shapeOf(e.Type))
	return e.Type != nil && m.usedStored
}

// View returns object as e's Go type sees it.
func (e Edit) View(object Object) (Object, error) {
	if e.Type == nil {
		return object, nil
	}
	obj := reflect.New(e.Type.Elem()).Interface().(runtime.Object)
	if err := Into(object, obj); err != nil {
		return nil, err
	}
	return Content(obj)
}

// Complete returns object with the zero values that the Go type encodes and object lacks,
// at any depth below its top-level fields. They look unchanged to an edit, but a schema
// can require them.
func (e Edit) Complete(object Object) Object {
	if e.Type == nil || reflect.DeepEqual(object, e.After) {
		return object
	}
	seen, _ := e.View(object) // what does not fit is left as it is
	result := maps.Clone(object)
	for name, value := range object {
		result[name] = complete(value, seen[name], shapeOf(e.Type).field(name))
	}
	return result
}

func complete(stored, seen any, s shape) any {
	switch seen := seen.(type) {
	case Object:
		object, ok := stored.(Object)
		if !ok && stored != nil {
			return stored
		}
		result := make(Object, len(seen))
		maps.Copy(result, object)
		for name, value := range seen {
			if value != nil {
				result[name] = complete(object[name], value, s.field(name))
			}
		}
		return result
	case []any:
		if list, ok := stored.([]any); ok && len(list) == len(seen) {
			result := make([]any, len(seen))
			for i, item := range s.align(list, seen) {
				result[i] = complete(item, seen[i], s.item())
			}
			return result
		}
	}
	if stored == nil {
		return seen
	}
	return stored
}
