package patch

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// isBuiltin reports whether obj's type is from k8s.io/api.
func isBuiltin(obj runtime.Object) bool {
	goType := reflect.TypeOf(obj)
	return goType != nil && goType.Kind() == reflect.Pointer && strings.HasPrefix(goType.Elem().PkgPath(), "k8s.io/api/")
}

// A converter turns a built-in type into decoded JSON. It knows only the parts of encoding/json
// that those types use. Its result is that of apimachinery's converter, which BenchmarkContent compares it with.
type converter struct{ err error }

func (c *converter) value(v reflect.Value, l *layout) any {
	if l.encodes {
		if decoded, ok := c.ownEncoding(methodsOf(v)); ok {
			return decoded
		}
	}
	switch v.Kind() {
	case reflect.String:
		return v.String()
	case reflect.Bool:
		return v.Bool()
	case reflect.Float32, reflect.Float64:
		return v.Float()
	case reflect.Struct:
		fields := Object{}
		c.addFields(fields, v, l)
		return fields
	case reflect.Pointer, reflect.Slice, reflect.Map:
		if v.IsNil() {
			return nil
		}
		return c.inside(v, l.elem)
	}
	switch {
	case v.CanInt():
		return v.Int()
	case v.CanUint():
		return int64(v.Uint())
	}
	c.err = &json.UnsupportedTypeError{Type: v.Type()}
	return nil
}

func (c *converter) ownEncoding(value any) (decoded any, ok bool) {
	switch value := value.(type) {
	case interface{ ToUnstructured() any }:
		return value.ToUnstructured(), true
	case json.Marshaler:
		data, err := value.MarshalJSON()
		if err == nil {
			err = utiljson.Unmarshal(data, &decoded)
		}
		if err != nil {
			c.err = err
		}
		return decoded, true
	}
	return nil, false
}

// inside converts a pointer, list or map that is not nil.
func (c *converter) inside(v reflect.Value, elem *layout) any {
	switch {
	case v.Kind() == reflect.Pointer:
		return c.value(v.Elem(), elem)
	case v.Kind() == reflect.Map:
		entries := make(Object, v.Len())
		for key, item := range v.Seq2() {
			entries[key.String()] = c.value(item, elem)
		}
		return entries
	case v.Type().Elem().Kind() == reflect.Uint8:
		return base64.StdEncoding.EncodeToString(v.Bytes())
	}
	items := make([]any, v.Len())
	for i := range items {
		items[i] = c.value(v.Index(i), elem)
	}
	return items
}

func (c *converter) addFields(fields Object, v reflect.Value, l *layout) {
	for _, f := range l.fields {
		switch value := v.Field(f.index); {
		case f.omitEmpty && isEmpty(value), f.omitZero && isZero(value):
		case f.name != "":
			fields[f.name] = c.value(value, f.layout)
		case value.Kind() == reflect.Struct:
			c.addFields(fields, value, f.layout)
		case !value.IsNil():
			c.addFields(fields, value.Elem(), f.elem)
		}
	}
}

func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Struct:
		return false
	case reflect.Slice, reflect.Map:
		return v.Len() == 0
	}
	return v.IsZero()
}

func isZero(v reflect.Value) bool {
	if v.IsZero() {
		return true
	}
	own, ok := methodsOf(v).(interface{ IsZero() bool })
	return ok && own.IsZero()
}
