// Package diff works out which fields of an object a change touched, and which field managers made it.
// Its results may hold secrets.
package diff

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/settle-k8s/settle/internal/engine/owner"
)

type object = map[string]any

// A Field is one field that two versions disagree on.
type Field struct {
	Path          string // such as spec.containers[name=db].image
	Before, After any    // nil where the field is absent
	steps         []step
}

// Root returns the name of the top-level field that f is in.
func (f Field) Root() string { return f.steps[0].name }

// Name returns the last part of the path, or "" for an item of a list.
func (f Field) Name() string { return f.steps[len(f.steps)-1].name }

// A step leads to the field of that name, or if item is set, to that item of a list.
type step struct {
	name string
	item object
}

// Fields compares two versions of an object, leaving out bookkeeping.
func Fields(before, after map[string]any) []Field {
	var found []Field
	compare("", nil, before, after, &found)
	return found
}

// isBookkeeping reports whether the field is one that the server or the runtime keeps for itself.
func isBookkeeping(path string) bool {
	switch path {
	case "apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.uid", "metadata.creationTimestamp",
		"metadata.managedFields", "metadata.resourceVersion", "metadata.generation":
		return true
	}
	key, isAnnotation := strings.CutPrefix(path, "metadata.annotations[")
	key = strings.TrimSuffix(key, "]")
	return isAnnotation && owner.IsReserved(key) && key != owner.Annotation // a change of owner is worth showing
}

func compare(path string, steps []step, before, after any, found *[]Field) {
	if isBookkeeping(path) || reflect.DeepEqual(before, after) {
		return
	}
	oldObject, wasObject := before.(object)
	newObject, isObject := after.(object)
	if (wasObject || before == nil) && (isObject || after == nil) {
		names := slices.AppendSeq(slices.Collect(maps.Keys(oldObject)), maps.Keys(newObject))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			compare(fieldPath(path, name), append(slices.Clip(steps), step{name: name}), oldObject[name], newObject[name], found)
		}
		return
	}
	oldList, _ := before.([]any)
	newList, _ := after.([]any)
	count := len(*found)
	compareItems(path, steps, oldList, newList, found)
	if len(*found) == count { // a scalar, a list of them, or a new order
		*found = append(*found, Field{path, before, after, steps})
	}
}

// compareItems compares lists of objects by name or type, or else by position.
func compareItems(path string, steps []step, before, after []any, found *[]Field) {
	var ids []string
	pairs := map[string]*[2]object{}
	for side, list := range [2][]any{before, after} {
		for i, value := range list {
			item, ok := value.(object)
			if !ok {
				return
			}
			id := fmt.Sprint(i)
			for _, key := range []string{"type", "name"} {
				if text, ok := item[key].(string); ok && (pairs[key+"="+text] == nil || pairs[key+"="+text][side] == nil) {
					id = key + "=" + text
				}
			}
			if pairs[id] == nil {
				ids, pairs[id] = append(ids, id), new([2]object)
			}
			pairs[id][side] = item
		}
	}
	for _, id := range ids {
		old, current := pairs[id][0], pairs[id][1]
		item := current
		if item == nil {
			item = old
		}
		compare(path+"["+id+"]", append(slices.Clip(steps), step{item: item}), old, current, found)
	}
}

func fieldPath(parent, name string) string {
	if strings.ContainsAny(name, "./[] ") {
		return parent + "[" + name + "]"
	}
	return strings.TrimPrefix(parent+"."+name, ".")
}

// Paths names the first few fields, for a message.
func Paths(found []Field) string {
	const most = 3
	var names []string
	for _, f := range found[:min(len(found), most)] {
		names = append(names, f.Path)
	}
	if len(found) > most {
		names = append(names, fmt.Sprint(len(found)-most, " more"))
	}
	return strings.Join(names, ", ")
}
