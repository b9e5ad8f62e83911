package fastjson

import (
	"encoding"
	"reflect"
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
			key.SetString(string(s.name()))
			value.SetZero()
			fill(s, value)
			into.SetMapIndex(key, value)
		}
	}
}

func fillStringMap(s *scanner, into reflect.Value) {
	target, _ := reflect.TypeAssert[*map[string]string](into.Addr())
	if *target == nil {
		*target = map[string]string{}
	}
	for more := s.enter('{', '}'); more; more = s.next('}') {
		key := string(s.name())
		(*target)[key] = string(s.text())
	}
}
