package patch

import (
	"encoding"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"reflect"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// maxDepth is more than the server accepts, so only a value that contains itself gets there.
const maxDepth = 30_000

// Digest identifies Go values within one process, at a small part of the cost of encoding
// them. It covers all that encoding/json would, and tells nil from empty. It depends on
// a Secret's values, so it must not be stored.
func Digest(values ...any) (uint64, error) {
	var d digester
	d.sum.Reset()
	for _, value := range values {
		d.dynamic(value, 0)
	}
	return d.sum.Sum64(), d.err
}

type digester struct {
	sum xxhash.Digest
	err error
}

// Marks keep values of different shapes apart.
const (
	markNil = math.MaxUint64 - iota
	markEnd
)

func (d *digester) number(n uint64) {
	var bytes [8]byte
	binary.LittleEndian.PutUint64(bytes[:], n)
	_, _ = d.sum.Write(bytes[:])
}

func (d *digester) text(s string) {
	d.number(uint64(len(s)))
	_, _ = d.sum.WriteString(s)
}

func (d *digester) bytes(b []byte, err error) {
	if err != nil {
		d.err = err
	}
	d.number(uint64(len(b)))
	_, _ = d.sum.Write(b)
}

// dynamic takes a value whose type is not implied by its place.
func (d *digester) dynamic(value any, depth int) {
	if value == nil {
		d.number(markNil)
		return
	}
	d.text(reflect.TypeOf(value).String())
	switch value := value.(type) { // these are most of an unstructured object, and need no reflection
	case string:
		d.text(value)
	case *unstructured.Unstructured:
		if d.enters(value == nil, depth) {
			d.dynamic(value.Object, depth)
		}
	case Object:
		if d.enters(value == nil, depth) {
			var all uint64
			for key, item := range value {
				all += d.entry(func() { d.text(key); d.dynamic(item, depth+1) })
			}
			d.number(all)
		}
	default:
		d.value(reflect.ValueOf(value), layoutOf(reflect.TypeOf(value)), depth)
	}
}

// enters reports whether there is something to look at inside a map, list or pointer.
func (d *digester) enters(isNil bool, depth int) bool {
	if isNil {
		d.number(markNil)
		return false
	}
	if depth > maxDepth {
		d.err = errors.New("it contains itself; remove the cycle")
	}
	d.number(0)
	return d.err == nil
}

// entry returns the digest of one entry of a map. Those are added up, so their order does not count.
func (d *digester) entry(write func()) uint64 {
	outer := d.sum
	d.sum.Reset()
	write()
	sum := d.sum.Sum64()
	d.sum = outer
	return sum
}

func (d *digester) value(v reflect.Value, l *layout, depth int) {
	if l.encodes && d.ownEncoding(methodsOf(v)) {
		return
	}
	switch v.Kind() {
	case reflect.String:
		d.text(v.String())
	case reflect.Bool:
		if v.Bool() {
			d.number(1)
		}
		d.number(markEnd)
	case reflect.Struct:
		for _, f := range l.fields {
			if value := v.Field(f.index); !value.IsZero() {
				d.number(uint64(f.index))
				d.value(value, f.layout, depth+1)
			}
		}
		d.number(markEnd)
	case reflect.Interface:
		d.dynamic(v.Interface(), depth+1)
	case reflect.Pointer:
		if d.enters(v.IsNil(), depth) {
			d.value(v.Elem(), l.elem, depth+1)
		}
	case reflect.Slice, reflect.Array:
		d.items(v, l.elem, depth)
	case reflect.Map:
		d.entries(v, l.elem, depth)
	default:
		d.numeric(v)
	}
}

func (d *digester) ownEncoding(value any) (ok bool) {
	switch value := value.(type) {
	case json.Marshaler:
		d.bytes(value.MarshalJSON())
	case encoding.TextMarshaler:
		d.bytes(value.MarshalText())
	default:
		return false
	}
	return true
}

func (d *digester) numeric(v reflect.Value) {
	switch {
	case v.CanInt():
		d.number(uint64(v.Int()))
	case v.CanUint():
		d.number(v.Uint())
	case v.CanFloat():
		d.number(math.Float64bits(v.Float()))
	default:
		d.err = &json.UnsupportedTypeError{Type: v.Type()}
	}
}

func (d *digester) items(v reflect.Value, elem *layout, depth int) {
	isSlice := v.Kind() == reflect.Slice
	switch {
	case !d.enters(isSlice && v.IsNil(), depth):
	case isSlice && v.Type().Elem().Kind() == reflect.Uint8:
		d.bytes(v.Bytes(), nil)
	default:
		d.number(uint64(v.Len()))
		for i := range v.Len() {
			d.value(v.Index(i), elem, depth+1)
		}
	}
}

func (d *digester) entries(v reflect.Value, elem *layout, depth int) {
	if !d.enters(v.IsNil(), depth) {
		return
	}
	var all uint64
	if texts, ok := reflect.TypeAssert[map[string]string](v); ok {
		for key, text := range texts {
			all += d.entry(func() { d.text(key); d.text(text) })
		}
	} else {
		keys := layoutOf(v.Type().Key())
		for key, item := range v.Seq2() {
			all += d.entry(func() { d.value(key, keys, depth+1); d.value(item, elem, depth+1) })
		}
	}
	d.number(all)
}
