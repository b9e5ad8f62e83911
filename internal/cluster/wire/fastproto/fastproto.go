// Package fastproto decodes the protobuf of built-in kinds with fewer allocations than their
// generated code: short strings share blocks, and each slice and map is made once, at its final size.
// It exists for speed, because a store decodes an object for each cold read.
//
// It reads only the usual sorts of field, in the order in which servers write them. Decoding a
// message piece by piece gives the same result as decoding it whole, so any other piece goes to
// the generated code of the message that it is in.
package fastproto

import (
	"reflect"
	"sync"
)

// A Message has a decoder of its own, which merges data into it.
type Message interface{ Unmarshal(data []byte) error }

// layouts remembers the layout of each reflect.Type, which depends on nothing else.
var layouts sync.Map

// Unmarshal is into.Unmarshal, for a pointer to a zero value.
func Unmarshal(data []byte, into Message) error {
	target := reflect.ValueOf(into)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return into.Unmarshal(data)
	}
	goType := target.Type().Elem()
	known, _ := layouts.Load(goType)
	l, ok := known.(*layout)
	if !ok {
		l = compiler{}.layoutOf(goType)
		layouts.Store(goType, l)
	}
	if len(l.fields) == 0 {
		return into.Unmarshal(data)
	}
	var d decoder
	if d.message(l, data, target.UnsafePointer()); !d.failed {
		return nil
	}
	target.Elem().SetZero() // the generated code has the last word on malformed input
	return into.Unmarshal(data)
}
