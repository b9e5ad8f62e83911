package fastjson

import (
	"cmp"
	"encoding/binary"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// A field is a struct's own, or that of a struct embedded in it.
type field struct {
	name  string
	index []int // as for reflect.Value.FieldByIndex
	fill  filler

	written     string // the name in quotes, and a colon
	start, mask uint64 // the first eight bytes of that, or as many as it has
}

// A fieldTable holds fields by the first letter of their names.
type fieldTable [32][]field

// read passes a member's name and colon, and returns its field, or nil.
func (t *fieldTable) read(s *scanner) *field {
	// Trying the few names that could come next is quicker than finding where this one ends.
	if rest := s.data[s.at:]; len(rest) >= 8 {
		start, candidates := binary.LittleEndian.Uint64(rest), t[int(rest[1])%len(t)]
		for i := range candidates {
			f := &candidates[i]
			if n := len(f.written); start&f.mask == f.start && (n <= 8 || n <= len(rest) && string(rest[:n]) == f.written) {
				s.at += n
				return f
			}
		}
	}
	return t.find(s.name())
}

func (t *fieldTable) find(name []byte) *field {
	if len(name) == 0 {
		return nil
	}
	candidates := t[int(name[0])%len(t)]
	for i := range candidates {
		if candidates[i].name == string(name) {
			return &candidates[i]
		}
	}
	return nil
}

func (t *fieldTable) add(f field) {
	f.written = `"` + f.name + `":`
	for i := range min(len(f.written), 8) {
		f.start, f.mask = f.start|uint64(f.written[i])<<(8*i), f.mask|0xff<<(8*i)
	}
	at := int(f.name[0]) % len(t)
	t[at] = append(t[at], f)
}

func (c compiler) structFiller(t reflect.Type) filler {
	fields, ok := c.fieldsOf(t, nil)
	if !ok {
		return decline
	}
	// The field that is embedded least deeply hides the others of its name.
	slices.SortStableFunc(fields, func(a, b field) int { return len(a.index) - len(b.index) })
	table := new(fieldTable)
	for _, f := range fields {
		switch rival := table.find([]byte(f.name)); {
		case rival == nil:
			table.add(f)
		case len(rival.index) == len(f.index):
			return decline
		}
	}
	return func(s *scanner, into reflect.Value) {
		if s.null() {
			return
		}
		for more := s.enter('{', '}'); more; more = s.next('}') {
			if f := table.read(s); f != nil {
				f.fill(s, f.within(into))
			} else {
				s.skip()
			}
		}
	}
}

func (f *field) within(v reflect.Value) reflect.Value {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer {
			v = pointee(v)
		}
		v = v.Field(i)
	}
	return v
}

// fieldsOf returns the fields of t, which lies at an index within the struct to fill.
func (c compiler) fieldsOf(t reflect.Type, at []int) (fields []field, ok bool) {
	const maxEmbedding = 8 // a struct may embed a pointer to itself
	if len(at) > maxEmbedding {
		return nil, false
	}
	for f := range t.Fields() {
		tag, index := f.Tag.Get("json"), slices.Concat(at, f.Index)
		name, options, _ := strings.Cut(tag, ",")
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := f.Anonymous && inner.Kind() == reflect.Struct
		switch {
		case tag == "-", !f.IsExported() && !embedded:
		case strings.ContainsFunc(name, isOddInName), !f.IsExported() && (name != "" || inner != f.Type):
			return nil, false
		case embedded && name == "":
			promoted, ok := c.fieldsOf(inner, index)
			if !ok {
				return nil, false
			}
			fields = append(fields, promoted...)
		case slices.Contains(strings.Split(options, ","), "string"):
			fields = append(fields, field{name: cmp.Or(name, f.Name), index: index, fill: decline})
		default:
			fields = append(fields, field{name: cmp.Or(name, f.Name), index: index, fill: c.fillerOf(f.Type)})
		}
	}
	return fields, true
}

func isOddInName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./$:@", r)
}
