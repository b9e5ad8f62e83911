package patch

import (
	"maps"
	"reflect"
	"slices"
)

// Replay repeats on original the edit that turned before into after, where before
// is original as a Go type saw it. The result has that edit and no other change: it
// keeps what the type does not know or spells differently, and gains none of its
// zero values. Unlike [Rebase], it can rely on list items being in the same places.
//
// An object is missing from after if the edit removed it, but also if it only emptied
// a struct that is omitted when zero. view tells which, by returning what the type sees.
func Replay(before, after, original Object, view func(Object) Object) Object {
	sparing := replayer{spare: true}
	if result := sparing.object(before, after, original); !sparing.spared || reflect.DeepEqual(view(result), after) {
		return result
	}
	return new(replayer).object(before, after, original)
}

type replayer struct {
	spare  bool // whether an object that is missing after the edit keeps its unknown fields
	spared bool // whether one had any
}

func (r *replayer) object(before, after, original Object) Object {
	result := Object{}
	maps.Copy(result, original)
	for name, old := range before {
		if _, kept := after[name]; kept {
			continue
		}
		delete(result, name)
		if known, ok := old.(Object); ok && r.spare {
			whole, _ := original[name].(Object)
			if unknown := r.object(known, nil, whole); len(unknown) > 0 {
				result[name], r.spared = unknown, true
			}
		}
	}
	for name, value := range after {
		if old, had := before[name]; !had || !reflect.DeepEqual(old, value) {
			result[name] = r.value(old, value, original[name])
		}
	}
	return result
}

// value returns after whole if the original has another shape, such as a string that the type takes as short for an object.
func (r *replayer) value(before, after, original any) any {
	switch after := after.(type) {
	case Object:
		known, _ := before.(Object)
		if whole, ok := original.(Object); ok || original == nil {
			return r.object(known, after, whole)
		}
	case []any:
		known, _ := before.([]any)
		if whole, _ := original.([]any); len(whole) == len(known) {
			return r.list(known, after, whole)
		}
	}
	return after
}

func (r *replayer) list(before, after, original []any) []any {
	result := slices.Clone(after)
	for i, from := range sources(before, after) {
		switch {
		case from < 0:
		case reflect.DeepEqual(before[from], after[i]):
			result[i] = original[from]
		default:
			result[i] = r.value(before[from], after[i], original[from])
		}
	}
	return result
}
