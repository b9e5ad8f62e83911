// Package fastjson decodes the JSON that API servers write into the Go types that APIs are made of.
// It exists for speed, because a store decodes a custom resource for each cold read.
// BenchmarkJSON in package wire compares it with json/v2.
//
// It gives the result that apimachinery's decoder gives, or else declines, and the caller falls back on
// that decoder. It declines invalid input, white space between tokens, very deep nesting, and rare Go types.
package fastjson

import (
	"bytes"
	"reflect"
	"sync"
)

// fillers remembers the filler of each reflect.Type, which depends on nothing else.
var fillers sync.Map

// Decode fills the zero value that into points to from a JSON object. If it declines, it may have filled a part.
func Decode(data []byte, into any) (ok bool) {
	target := reflect.ValueOf(into)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return false
	}
	goType := target.Type().Elem()
	known, _ := fillers.Load(goType)
	fill, ok := known.(filler)
	if !ok {
		fill = compiler{}.fillerOf(goType)
		fillers.Store(goType, fill)
	}
	s := &scanner{data: bytes.Trim(data, " \t\r\n")}
	if s.peek() != '{' {
		return false
	}
	fill(s, target.Elem())
	return !s.declined && s.at == len(s.data)
}
