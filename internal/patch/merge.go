package patch

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// A merger makes a three-way merge. Each of its methods takes one place in four versions:
//
//	before  as the Go type saw it when it was read
//	after   as our edit left it
//	seen    as the Go type sees it now; it differs from before by their edit
//	stored  as it is stored now; it differs from seen by what the Go type lacks
//
// Edits are found only by comparing the first three, so an unknown field is never
// taken for a change. The result is built from stored, so it is never lost.
// Null and missing are the same.
type merger struct {
	path       []string
	conflict   error // the first
	usedStored bool  // the result takes from stored something that a merge patch would replace
}

func (m *merger) clash() {
	if m.conflict == nil {
		m.conflict = fmt.Errorf("another writer changed %s meanwhile, and both changes cannot be kept", strings.Join(m.path, "."))
	}
}

func (m *merger) value(before, after, seen, stored any, s shape) any {
	switch {
	case reflect.DeepEqual(before, after), reflect.DeepEqual(seen, after):
		return stored
	case allAre[Object](before, after, seen):
		return m.nested(as[Object](before), as[Object](after), as[Object](seen), stored, s)
	case allAre[[]any](before, after, seen):
		merged := m.list(as[[]any](before), as[[]any](after), as[[]any](seen), as[[]any](stored), s)
		if len(merged) == 0 && after == nil {
			return nil
		}
		return merged
	case !reflect.DeepEqual(before, seen):
		m.clash()
	}
	return after
}

// nested merges an object that either edit may have removed, or emptied so that it is omitted.
func (m *merger) nested(before, after, seen Object, stored any, s shape) any {
	switch emptiedStruct := s.is(reflect.Struct) && !s.removable; {
	case after == nil && emptiedStruct:
		m.usedStored = true
	case after == nil && reflect.DeepEqual(before, seen):
		return nil
	case after == nil && s.removable: // what they put in it means nothing without the rest
		m.clash()
		return nil
	case seen == nil && before != nil && s.removable:
		m.clash()
		return after
	}
	if !allAre[Object](stored) { // such as a string that the type takes as short for an object
		stored = seen
	}
	merged := m.object(before, after, seen, as[Object](stored), s)
	if len(merged) == 0 && after == nil {
		return nil
	}
	return merged
}

func (m *merger) object(before, after, seen, stored Object, s shape) Object {
	var changed []string
	for name, old := range before {
		if !reflect.DeepEqual(old, after[name]) {
			changed = append(changed, name)
		}
	}
	for name, value := range after {
		if _, had := before[name]; !had && value != nil {
			changed = append(changed, name)
		}
	}
	slices.Sort(changed) // so that the same conflict is reported each time

	result := Object{}
	maps.Copy(result, stored)
	for _, name := range changed {
		m.path = append(m.path, name)
		result[name] = m.value(before[name], after[name], seen[name], stored[name], s.field(name))
		m.path = m.path[:len(m.path)-1]
		if _, encoded := after[name]; result[name] == nil && (!encoded || after[name] != nil) {
			delete(result, name)
		}
	}
	return result
}

// allAre reports whether each of the values is a T or null.
func allAre[T any](values ...any) bool {
	return !slices.ContainsFunc(values, func(value any) bool { _, ok := value.(T); return !ok && value != nil })
}

func as[T any](value any) T {
	typed, _ := value.(T)
	return typed
}
