package fastproto

import (
	"reflect"
	"unsafe"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/cluster/wire/strpack"
)

// A decoder is the state of one call of Unmarshal.
//
// Each "into" points to a zero variable of the Go type that its layout or field was made from.
// Input only chooses among those fields, and never gives an offset or a type. Going
// through reflect.Value instead would give up a third of the gain.
type decoder struct {
	strings strpack.Packer
	failed  bool // the result is void
}

func (d *decoder) message(l *layout, data []byte, into unsafe.Pointer) {
	if len(l.fields) == 0 {
		d.delegate(l, data, into)
		return
	}
	// While the numbers rise, each field is still zero when its turn comes.
	for last := uint64(0); len(data) > 0; {
		r := next(data)
		if r.number() <= last {
			d.delegate(l, data, into)
			return
		}
		last = r.number()
		end := r.end
		switch f := l.find(r); {
		case f == nil:
			_, end = r.run(data)
			d.delegate(l, data[:end], into)
		case f.holder == slice:
			end = d.slice(f, r, data, f.within(into))
		case f.holder == pointer:
			value := reflect.New(f.goType.Elem()).UnsafePointer()
			*(*unsafe.Pointer)(f.within(into)) = value
			d.value(f, r, data, value)
		case f.form == stringMap:
			end = fillMap(d, r, data, (*map[string]string)(f.within(into)), d.strings.String)
		case f.form == resourceList:
			end = fillMap(d, r, data, (*corev1.ResourceList)(f.within(into)), d.quantity)
		case r.value != 0: // servers write every empty string and zero
			d.value(f, r, data, f.within(into))
		}
		data = data[end:]
	}
}

func (f *field) within(parent unsafe.Pointer) unsafe.Pointer { return unsafe.Add(parent, f.offset) }

// delegate has a message's own decoder merge data into it.
func (d *decoder) delegate(l *layout, data []byte, into unsafe.Pointer) {
	own, _ := reflect.NewAt(l.goType, into).Interface().(Message)
	d.check(own.Unmarshal(data))
}

func (d *decoder) check(err error) { d.failed = d.failed || err != nil }

// value reads r, which is the first record of data.
func (d *decoder) value(f *field, r record, data []byte, into unsafe.Pointer) {
	switch f.form {
	case text:
		*(*string)(into) = d.strings.String(r.content(data))
	case integer32:
		*(*int32)(into) = int32(r.value)
	case integer64:
		*(*int64)(into) = int64(r.value)
	case boolean:
		*(*bool)(into) = int(r.value) != 0
	case timestamp:
		d.check((*metav1.Time)(into).Unmarshal(r.content(data)))
	case message:
		d.message(f.layout, r.content(data), into)
	}
}

// slice reads the run of records that r begins, and returns where that ends.
func (d *decoder) slice(f *field, r record, data []byte, into unsafe.Pointer) int {
	count, end := r.run(data)
	elements := reflect.NewAt(f.goType, into).Elem()
	elements.Grow(count)
	elements.SetLen(count)
	for i := range count {
		r := next(data)
		d.value(f, r, data, unsafe.Pointer(elements.Index(i).UnsafeAddr()))
		data = data[r.end:]
	}
	return end
}

// fillMap is slice for a map.
func fillMap[M ~map[K]V, K ~string, V any](d *decoder, r record, data []byte, into *M, read func([]byte) V) int {
	count, end := r.run(data)
	*into = make(M, count)
	for range count {
		r := next(data)
		key, value, ok := mapEntry(r.content(data))
		if !ok {
			d.failed = true
			break
		}
		(*into)[K(d.strings.String(key))] = read(value)
		data = data[r.end:]
	}
	return end
}

func (d *decoder) quantity(data []byte) (q resource.Quantity) {
	d.check(q.Unmarshal(data))
	return q
}
