package intent

import (
	"encoding"
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/patch"
)

// A reader walks a Go value beside its JSON, to find what the JSON does not show.
// It removes nulls and optional structs that are zero, which both mean unset.
type reader struct {
	// empties adds the lists and maps that are empty and not nil, which omitempty hides.
	empties bool
}

// walk changes encoded, and returns the plain zero fields that it omits, in a tree of the
// same shape. Built-in types are left out of that, since there a zero is the same as unset.
func (r reader) walk(value reflect.Value, encoded any) (zeros any) {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	fields, isObject := encoded.(patch.Object)
	items, _ := encoded.([]any)
	if !isObject && len(items) == 0 || !value.IsValid() || encodesItself(value.Type()) {
		return nil
	}
	var found patch.Object
	switch value.Kind() {
	case reflect.Struct:
		r.empties = r.empties && value.Type() != reflect.TypeFor[metav1.ObjectMeta]()
		r.walkFields(value, fields, &found)
	case reflect.Map:
		for key, item := range value.Seq2() {
			if key.Kind() == reflect.String {
				put(&found, key.String(), r.walk(item, fields[key.String()]))
			}
		}
	case reflect.Slice, reflect.Array:
		return r.walkItems(value, items)
	}
	if found == nil {
		return nil
	}
	return found
}

func (r reader) walkItems(value reflect.Value, items []any) (zeros any) {
	var found []any
	for i := range min(len(items), value.Len()) {
		if inner := r.walk(value.Index(i), items[i]); inner != nil {
			if found == nil {
				found = make([]any, len(items))
				zeros = found
			}
			found[i] = inner
		}
	}
	return zeros
}

func (r reader) walkFields(value reflect.Value, fields patch.Object, zeros *patch.Object) {
	maps.DeleteFunc(fields, func(_ string, encoded any) bool { return encoded == nil })
	builtIn := strings.HasPrefix(value.Type().PkgPath(), "k8s.io/")
	for i := range value.NumField() {
		f := value.Field(i)
		// The encoder omits every optional zero but a struct, and reading a tag is slow.
		if builtIn && (f.Kind() == reflect.String || f.Kind() != reflect.Struct && f.IsZero()) {
			continue
		}
		field := value.Type().Field(i)
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			if f = reflect.Indirect(f); f.Kind() == reflect.Struct {
				r.walkFields(f, fields, zeros)
			}
			continue
		}
		if name == "-" || !field.IsExported() {
			continue
		}
		if name == "" {
			name = field.Name
		}
		switch encoded, present := fields[name]; {
		case f.IsZero() && strings.Contains(options, "omit"):
			if delete(fields, name); !builtIn && !strings.Contains(options, "string") {
				put(zeros, name, r.zero(f))
			}
		case present:
			put(zeros, name, r.walk(f, encoded))
		case !r.empties || f.IsZero() || encodesItself(f.Type()):
		case f.Kind() == reflect.Map:
			fields[name] = patch.Object{}
		case f.Kind() == reflect.Slice && f.Type().Elem().Kind() != reflect.Uint8:
			fields[name] = []any{}
		}
	}
}

// zero returns the JSON of a plain zero value, or nil if it has none.
func (r reader) zero(value reflect.Value) any {
	switch {
	case encodesItself(value.Type()):
		return nil
	case value.Kind() == reflect.Struct:
		return r.walk(value, patch.Object{})
	case value.Kind() == reflect.Bool:
		return false
	case value.Kind() == reflect.String:
		return ""
	case value.CanInt(), value.CanUint(), value.CanFloat():
		return int64(0)
	}
	return nil
}

func encodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// put sets a field of *fields, unless value is nil.
func put(fields *patch.Object, name string, value any) {
	if value == nil {
		return
	}
	if *fields == nil {
		*fields = patch.Object{}
	}
	(*fields)[name] = value
}

// assertZeros copies into content each of zeros that wanted accepts, and reports whether there was one.
func assertZeros(content, zeros any, at position, wanted func(at position, zero any) bool) (changed bool) {
	switch zeros := zeros.(type) {
	case []any:
		items, _ := content.([]any)
		for i := range min(len(items), len(zeros)) {
			changed = assertZeros(items[i], zeros[i], at.item(items[i]), wanted) || changed
		}
	case patch.Object:
		fields, ok := content.(patch.Object)
		if !ok {
			return false
		}
		for name, zero := range zeros {
			value, present := fields[name]
			if _, nested := zero.(patch.Object); nested && !present {
				value = patch.Object{}
			}
			switch {
			case value == nil && wanted(at.field(name), zero):
				fields[name], changed = zero, true
			case assertZeros(value, zero, at.field(name), wanted):
				fields[name], changed = value, true
			}
		}
	}
	return changed
}
