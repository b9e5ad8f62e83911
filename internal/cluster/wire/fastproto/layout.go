package fastproto

import (
	"reflect"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A layout says where the fields of a message go in its struct.
// A type whose layout has no fields is left to its own decoder.
type layout struct {
	goType reflect.Type
	fields []field // by number
}

// A field is one of a struct's. The zero field is left to the generated code.
type field struct {
	form     form
	holder   holder
	wireType protowire.Type
	goType   reflect.Type // as declared
	offset   uintptr      // in the struct
	layout   *layout      // of a message
}

// A form is the sort of a field's value.
type form uint8

const (
	other form = iota
	text
	integer32
	integer64
	boolean
	timestamp
	message
	stringMap
	resourceList
)

// A holder is the way in which a struct holds a field's value.
type holder uint8

const (
	direct holder = iota
	pointer
	slice
)

// A compiler makes layouts. It holds those that it has begun, since a type may contain itself.
type compiler map[reflect.Type]*layout

func (c compiler) layoutOf(t reflect.Type) *layout {
	if l, begun := c[t]; begun {
		return l
	}
	l := &layout{goType: t}
	c[t] = l
	// Elsewhere, nothing says that a type's decoder was generated from its tags.
	builtIn := strings.HasPrefix(t.PkgPath(), "k8s.io/api/") || t.PkgPath() == reflect.TypeFor[metav1.ObjectMeta]().PkgPath()
	if !builtIn || t.Kind() != reflect.Struct {
		return l
	}
	for declared := range t.Fields() {
		_, options, _ := strings.Cut(declared.Tag.Get("protobuf"), ",")
		digits, _, _ := strings.Cut(options, ",")
		number, err := strconv.ParseUint(digits, 10, 8)
		if err != nil || !declared.IsExported() {
			continue
		}
		if f := c.fieldOf(declared.Type); f.form != other {
			l.fields = append(l.fields, make([]field, max(int(number)+1-len(l.fields), 0))...)
			f.offset = declared.Offset
			l.fields[number] = f
		}
	}
	return l
}

func (c compiler) fieldOf(t reflect.Type) field {
	f := field{wireType: protowire.BytesType, goType: t}
	switch {
	case t.Kind() == reflect.Pointer:
		f.holder, t = pointer, t.Elem()
	case t.Kind() == reflect.Slice && t.Name() == "":
		f.holder, t = slice, t.Elem()
	}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[metav1.Time]():
		f.form = timestamp
	case reflect.PointerTo(t).Implements(reflect.TypeFor[Message]()):
		f.form, f.layout = message, c.layoutOf(t)
	case kind == reflect.String:
		f.form = text
	case kind == reflect.Int32:
		f.form, f.wireType = integer32, protowire.VarintType
	case kind == reflect.Int64:
		f.form, f.wireType = integer64, protowire.VarintType
	case kind == reflect.Bool:
		f.form, f.wireType = boolean, protowire.VarintType
	case t == reflect.TypeFor[map[string]string]() && f.holder == direct:
		f.form = stringMap
	case t == reflect.TypeFor[corev1.ResourceList]() && f.holder == direct:
		f.form = resourceList
	}
	return f
}

// find returns the field that r is for, or nil.
func (l *layout) find(r record) *field {
	if r.number() < uint64(len(l.fields)) {
		if f := &l.fields[r.number()]; f.form != other && f.wireType == r.wireType() {
			return f
		}
	}
	return nil
}
