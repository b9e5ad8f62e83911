package fastjson

import (
	"bytes"
	"encoding"
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A filler reads one value into a variable of the Go type that it was made for.
type filler func(s *scanner, into reflect.Value)

// A compiler makes fillers. It holds those that it has begun, since a type may contain itself.
type compiler map[reflect.Type]*filler

func (c compiler) fillerOf(t reflect.Type) filler {
	fill, begun := c[t]
	switch {
	case !begun:
		fill = new(filler)
		c[t] = fill
		*fill = c.compile(t)
	case *fill == nil:
		return func(s *scanner, into reflect.Value) { (*fill)(s, into) }
	}
	return *fill
}

func (c compiler) compile(t reflect.Type) filler {
	switch {
	case t == reflect.TypeFor[metav1.Time]():
		return fillTime
	case implements[json.Unmarshaler](t) && t.Name() != "":
		return unmarshalerFiller(t)
	case implements[json.Unmarshaler](t), implements[encoding.TextUnmarshaler](t), t == reflect.TypeFor[json.Number]():
		return decline
	}
	switch t.Kind() {
	case reflect.String:
		return fillString
	case reflect.Bool:
		return fillBool
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return fillInt
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return fillUint
	case reflect.Float32, reflect.Float64:
		return fillFloat
	case reflect.Struct:
		return c.structFiller(t)
	case reflect.Pointer:
		return nullable(c.pointerFiller(t))
	case reflect.Slice:
		return nullable(c.sliceFiller(t))
	case reflect.Map:
		return nullable(c.mapFiller(t))
	case reflect.Interface:
		if t.NumMethod() == 0 {
			return nullable(fillAny)
		}
		return decline
	default:
		return decline
	}
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func decline(s *scanner, _ reflect.Value) { s.decline() }

// nullable lets null stand for nil. Types that have no nil ignore it.
func nullable(fill filler) filler {
	return func(s *scanner, into reflect.Value) {
		if s.null() {
			into.SetZero()
		} else {
			fill(s, into)
		}
	}
}

func fillString(s *scanner, into reflect.Value) {
	if !s.null() {
		into.SetString(s.string())
	}
}

func fillBool(s *scanner, into reflect.Value) {
	if !s.null() {
		into.SetBool(s.boolean())
	}
}

func fillInt(s *scanner, into reflect.Value) {
	if !s.null() {
		n, err := strconv.ParseInt(string(s.number()), 10, into.Type().Bits())
		s.declineIf(err)
		into.SetInt(n)
	}
}

func fillUint(s *scanner, into reflect.Value) {
	if !s.null() {
		n, err := strconv.ParseUint(string(s.number()), 10, into.Type().Bits())
		s.declineIf(err)
		into.SetUint(n)
	}
}

func fillFloat(s *scanner, into reflect.Value) {
	if !s.null() {
		n, err := strconv.ParseFloat(string(s.number()), into.Type().Bits())
		s.declineIf(err)
		into.SetFloat(n)
	}
}

func fillBytes(s *scanner, into reflect.Value) {
	text := s.text()
	decoded := make([]byte, base64.StdEncoding.DecodedLen(len(text)))
	n, err := base64.StdEncoding.Decode(decoded, text)
	s.declineIf(err)
	into.SetBytes(decoded[:n])
}

// fillTime spares each timestamp a decoder of its own, which is what Time.UnmarshalJSON starts.
func fillTime(s *scanner, into reflect.Value) {
	target, _ := reflect.TypeAssert[*metav1.Time](into.Addr())
	if s.null() {
		*target = metav1.Time{}
		return
	}
	parsed, err := time.Parse(time.RFC3339, string(s.text()))
	s.declineIf(err)
	target.Time = parsed.Local()
}

// unmarshalerFiller gives a user's UnmarshalJSON a copy, since one that keeps its
// argument works with client-go, whose buffers are not reused. apimachinery's keep none.
func unmarshalerFiller(t reflect.Type) filler {
	mayKeep := !strings.HasPrefix(t.PkgPath(), "k8s.io/apimachinery/")
	return func(s *scanner, into reflect.Value) {
		raw := s.raw()
		if s.declined {
			return
		}
		if mayKeep {
			raw = bytes.Clone(raw)
		}
		target, _ := into.Addr().Interface().(json.Unmarshaler)
		s.declineIf(target.UnmarshalJSON(raw))
	}
}

func fillAny(s *scanner, into reflect.Value) {
	if value := untyped(s); value != nil {
		into.Set(reflect.ValueOf(value))
	}
}

// untyped reads a value as unstructured content has it, with whole numbers as int64.
func untyped(s *scanner) any {
	switch s.peek() {
	case '{':
		object := map[string]any{}
		for more := s.enter('{', '}'); more; more = s.next('}') {
			name := s.strings.String(s.name())
			object[name] = untyped(s)
		}
		return object
	case '[':
		array := []any{}
		for more := s.enter('[', ']'); more; more = s.next(']') {
			array = append(array, untyped(s))
		}
		return array
	case '"':
		return s.string()
	case 't', 'f':
		return s.boolean()
	}
	if s.null() {
		return nil
	}
	number := string(s.number())
	if whole, err := strconv.ParseInt(number, 10, 64); err == nil {
		return whole
	}
	fraction, err := strconv.ParseFloat(number, 64)
	s.declineIf(err)
	return fraction
}
