package store

import "reflect"

// weigh estimates the heap that v refers to.
func weigh(v reflect.Value) int {
	switch v.Kind() {
	case reflect.String:
		return allocated(v.Len())
	case reflect.Pointer, reflect.Interface:
		// Unexported pointers lead to what is shared, such as time zones.
		if v.IsNil() || !v.CanInterface() {
			return 0
		}
		return allocated(int(v.Elem().Type().Size())) + weigh(v.Elem())
	case reflect.Struct:
		bytes := 0
		for i := range v.NumField() {
			bytes += weigh(v.Field(i))
		}
		return bytes
	case reflect.Slice:
		bytes := allocated(v.Len() * int(v.Type().Elem().Size()))
		if v.Type().Elem().Kind() != reflect.Uint8 {
			for i := range v.Len() {
				bytes += weigh(v.Index(i))
			}
		}
		return bytes
	case reflect.Map:
		return weighMap(v)
	default:
		return 0
	}
}

func weighMap(v reflect.Value) int {
	if v.IsNil() {
		return 0
	}
	const header, groupSlots = 48, 8
	slots := min(v.Len(), 1) * groupSlots
	for v.Len() > groupSlots && slots*7/8 < v.Len() {
		slots *= 2
	}
	bytes := header + allocated(slots*int(1+v.Type().Key().Size()+v.Type().Elem().Size()))
	for key, value := range v.Seq2() {
		bytes += weigh(key) + weigh(value)
	}
	return bytes
}

// allocated allows for the allocator's rounding.
func allocated(size int) int { return (size + size/16 + 7) &^ 7 }
