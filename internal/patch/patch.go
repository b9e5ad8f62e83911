// Package patch repeats an edit of a Go value on the object as it is stored. It leaves
// alone what the edit did not touch: other writers' changes, and fields that the Go
// type does not know.
package patch

import "reflect"

// An Object is decoded JSON.
type Object = map[string]any

// Diff returns the merge patch that turns before into after, or nil if they are equal.
func Diff(before, after Object) Object {
	patch := Object{}
	for name, old := range before {
		if _, kept := after[name]; !kept && old != nil {
			patch[name] = nil
		}
	}
	for name, value := range after {
		oldObject, wasObject := before[name].(Object)
		object, isObject := value.(Object)
		if wasObject && isObject {
			if inner := Diff(oldObject, object); inner != nil {
				patch[name] = inner
			}
		} else if !reflect.DeepEqual(before[name], value) {
			patch[name] = value
		}
	}
	if len(patch) == 0 {
		return nil
	}
	return patch
}
