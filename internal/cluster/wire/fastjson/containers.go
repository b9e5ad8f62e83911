package fastjson

import (
	"encoding"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// firstBytes is about the room that a slice starts with, which saves most of them from growing.
const firstBytes = 256

func (c compiler) pointerFiller(t reflect.Type) filler {
	if t.Name() != "" { // it lacks the methods of what it points to
		return decline
	}
	fill := c.fillerOf(t.Elem())
	return func(s *scanner, into reflect.Value) { fill(s, pointee(into)) }
}

// pointee returns what pointer points to, which it allocates if need be.
func pointee(pointer reflect.Value) reflect.Value {
	if pointer.IsNil() {
		pointer.Set(reflect.New(pointer.Type().Elem()))
	}
	return pointer.Elem()
}

func (c compiler) sliceFiller(t reflect.Type) filler {
	if t.Elem().Kind() == reflect.Uint8 {
		return fillBytes
	}
	fill, empty := c.fillerOf(t.Elem()), reflect.MakeSlice(t, 0, 0)
	first := min(max(firstBytes/max(int(t.Elem().Size()), 1), 1), 4)
	return func(s *scanner, into reflect.Value) {
		if !into.IsNil() { // a repeated member, which would be merged element by element
			s.decline()
		}
		into.Set(empty)
		for n, more := 0, s.enter('[', ']'); more; n, more = n+1, s.next(']') {
			if n == into.Cap() {
				into.Grow(max(n, first))
			}
			into.SetLen(n + 1)
			fill(s, into.Index(n))
		}
	}
}

func (c compiler) mapFiller(t reflect.Type) filler {
	switch {
	case t == reflect.TypeFor[map[string]string]():
		return fillStringMap
	case t == reflect.TypeFor[corev1.ResourceList]():
		return fillResourceList
	case t.Key().Kind() != reflect.String || implements[encoding.TextUnmarshaler](t.Key()):
		return decline
	}
	fill := c.fillerOf(t.Elem())
	return func(s *scanner, into reflect.Value) {
		if into.IsNil() {
			into.Set(reflect.MakeMap(t))
		}
		key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for more := s.enter('{', '}'); more; more = s.next('}') {
			key.SetString(s.strings.String(s.name()))
			value.SetZero()
			fill(s, value)
			into.SetMapIndex(key, value)
		}
	}
}

// fillStringMap reads the members first, so that the map need not grow.
func fillStringMap(s *scanner, into reflect.Value) {
	type member struct{ key, value string }
	members := make([]member, 0, 32)
	for more := s.enter('{', '}'); more; more = s.next('}') {
		members = append(members, member{s.strings.String(s.name()), s.string()})
	}
	target, _ := reflect.TypeAssert[*map[string]string](into.Addr())
	if *target == nil {
		*target = make(map[string]string, len(members))
	}
	for _, m := range members {
		(*target)[m.key] = m.value
	}
}

func fillResourceList(s *scanner, into reflect.Value) {
	target, _ := reflect.TypeAssert[*corev1.ResourceList](into.Addr())
	if *target == nil {
		*target = corev1.ResourceList{}
	}
	for more := s.enter('{', '}'); more; more = s.next('}') {
		name := corev1.ResourceName(s.strings.String(s.name()))
		var quantity resource.Quantity
		if raw := s.raw(); !s.declined {
			s.declineIf(quantity.UnmarshalJSON(raw))
		}
		(*target)[name] = quantity
	}
}
