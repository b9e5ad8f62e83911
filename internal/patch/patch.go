// Package patch turns an edit of a Go value into a JSON merge patch that leaves
// alone what the edit did not touch, including fields the Go type does not know.
package patch

import (
	"maps"
	"reflect"
	"slices"
)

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

// ReplacesObjects reports whether patch replaces a list of objects, and with it
// any fields of theirs that its author could not see.
func ReplacesObjects(patch Object) bool {
	for _, value := range patch {
		switch value := value.(type) {
		case Object:
			if ReplacesObjects(value) {
				return true
			}
		case []any:
			if slices.ContainsFunc(value, func(item any) bool { _, ok := item.(Object); return ok }) {
				return true
			}
		}
	}
	return false
}

// Rebase repeats on live the edit that turned before into after. It changes none
// of its arguments, but the result shares values with them.
func Rebase(before, after, live Object) Object {
	if live == nil {
		return after
	}
	result := maps.Clone(live)
	for name := range before {
		if _, kept := after[name]; kept {
			continue
		}
		delete(result, name)
		// An emptied map is omitted, yet others may have added to it meanwhile.
		if old, ok := before[name].(Object); ok && (name == "annotations" || name == "labels") {
			if current, ok := live[name].(Object); ok {
				result[name] = Rebase(old, nil, current)
			}
		}
	}
	for name, value := range after {
		if old, had := before[name]; !had || !reflect.DeepEqual(old, value) {
			result[name] = rebaseValue(old, value, live[name])
		}
	}
	return result
}

func rebaseValue(before, after, live any) any {
	switch after := after.(type) {
	case Object:
		beforeObject, _ := before.(Object)
		liveObject, _ := live.(Object)
		return Rebase(beforeObject, after, liveObject)
	case []any:
		beforeList, _ := before.([]any)
		liveList, _ := live.([]any)
		return rebaseList(beforeList, after, liveList)
	}
	return after
}

func rebaseList(before, after, live []any) []any {
	for _, key := range []string{"name", "type", "uid"} {
		beforeItems, ok1 := keyed(before, key)
		afterItems, ok2 := keyed(after, key)
		liveItems, ok3 := keyed(live, key)
		if !ok1 || !ok2 || !ok3 {
			continue
		}
		result := make([]any, 0, len(after))
		for _, item := range after {
			id := item.(Object)[key].(string)
			if liveItems[id] != nil || !reflect.DeepEqual(beforeItems[id], afterItems[id]) {
				result = append(result, Rebase(beforeItems[id], afterItems[id], liveItems[id]))
			}
		}
		for _, item := range live {
			if id := item.(Object)[key].(string); beforeItems[id] == nil && afterItems[id] == nil {
				result = append(result, item)
			}
		}
		return result
	}
	// Without a key, only an item that the edit left whole can be recognised.
	result := slices.Clone(after)
	for i, item := range after {
		at := slices.IndexFunc(before, func(old any) bool { return reflect.DeepEqual(old, item) })
		if i < len(before) && reflect.DeepEqual(before[i], item) {
			at = i
		}
		if at >= 0 && at < len(live) && extends(live[at], item) {
			result[i] = live[at]
		}
	}
	return result
}

// keyed indexes list by key, if each item is an object with its own string there.
func keyed(list []any, key string) (map[string]Object, bool) {
	items := make(map[string]Object, len(list))
	for _, item := range list {
		object, _ := item.(Object)
		id, ok := object[key].(string)
		if !ok || items[id] != nil {
			return nil, false
		}
		items[id] = object
	}
	return items, true
}

// extends reports whether live could have been decoded into known: it differs
// only by fields that known lacks, and by zero values that it lacks itself.
func extends(live, known any) bool {
	switch known := known.(type) {
	case Object:
		object, _ := live.(Object)
		for name, value := range known {
			if !extends(object[name], value) {
				return false
			}
		}
		return true
	case []any:
		list, _ := live.([]any)
		return slices.EqualFunc(list, known, extends)
	case nil:
		return live == nil
	}
	return live == known || live == nil && reflect.ValueOf(known).IsZero()
}
