package explain

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/status"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

const (
	maxFields = 40
	maxValue  = 160
)

type object = map[string]any

// A difference is one field that two versions disagree on.
type difference struct {
	path          string
	steps         []step
	before, after any
}

// A step leads to the field of that name, or if item is set, to that item of a list.
type step struct {
	name string
	item object
}

// differences compares two versions of an object, leaving out bookkeeping.
func differences(before, after object) []difference {
	var found []difference
	compare("", nil, before, after, &found)
	return found
}

func isBookkeeping(path string) bool {
	switch path {
	case "apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.uid", "metadata.creationTimestamp",
		"metadata.managedFields", "metadata.resourceVersion", "metadata.generation":
		return true
	}
	return strings.HasPrefix(path, "metadata.annotations["+owner.HashPrefix) || strings.HasPrefix(path, "metadata.annotations["+owner.StampPrefix)
}

func compare(path string, steps []step, before, after any, found *[]difference) {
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
		*found = append(*found, difference{path, steps, before, after})
	}
}

// compareItems compares lists of objects by name or type, or else by position.
func compareItems(path string, steps []step, before, after []any, found *[]difference) {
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

// show turns differences into text that holds no secret.
func show(of Ref, found []difference, hide func(string) string) (d Diff) {
	if telling := slices.DeleteFunc(slices.Clone(found), isRoutine); len(telling) > 0 {
		found = telling
	}
	d.MoreFields = max(0, len(found)-maxFields)
	for _, f := range found[:len(found)-d.MoreFields] {
		masked := strings.Contains(f.path, corev1.LastAppliedConfigAnnotation) ||
			of.Group == "" && of.Kind == "Secret" && (!strings.HasPrefix(f.path, "metadata.") || strings.HasPrefix(f.path, "metadata.annotations"))
		before, after := showValue(f.before, masked, hide), showValue(f.after, masked, hide)
		d.Fields = append(d.Fields, Field{Path: hide(f.path), Before: besideSecrets(before, after), After: besideSecrets(after, before)})
	}
	return d
}

// isRoutine reports whether d is a part of a condition that merely comes with its others.
func isRoutine(d difference) bool {
	return strings.HasPrefix(d.path, "status.conditions[") &&
		slices.Contains([]string{"type", "lastTransitionTime", "observedGeneration"}, d.steps[len(d.steps)-1].name)
}

func showValue(value any, masked bool, hide func(string) string) string {
	if value == nil {
		return ""
	}
	if masked {
		return redact.Mask
	}
	if text, ok := value.(string); ok {
		value = hide(text)
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it was decoded from JSON
	return hide(strings.TrimSpace(text.String()))
}

// besideSecrets cuts one side of a change to size. If the other side has more secrets, it masks
// this one whole: it may hold an earlier or later value of the same Secret, which is not known.
func besideSecrets(text, other string) string {
	if text != "" && strings.Count(text, redact.Mask) < strings.Count(other, redact.Mask) {
		return redact.Mask
	}
	return status.Cut(text, maxValue)
}

// Compare returns what differs between two versions of an object, without secrets.
func Compare(of Ref, before, after map[string]any, secrets *redact.Values) Diff {
	return show(of, differences(before, after), secrets.Text)
}

// paths names the first few differences, for a message.
func paths(found []difference) string {
	const most = 3
	var names []string
	for _, f := range found[:min(len(found), most)] {
		names = append(names, f.path)
	}
	if len(found) > most {
		names = append(names, fmt.Sprint(len(found)-most, " more"))
	}
	return strings.Join(names, ", ")
}
