package diff

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/patch"
)

// An Edit is a change, decoded.
type Edit struct {
	Fields   []Field
	Managers []string
}

// Of works out what a change changed, and who did it. Of a creation it gives
// only the managers, and of a deletion nothing: the server does not record who deletes.
// Decoding takes no lock of the store's, so it is safe while the store reports a change.
func Of(c cache.Change) (e Edit) {
	if c.New == nil {
		return e
	}
	after := contentOf(c.Store, c.New)
	var before object
	if c.Old != nil && c.Old.UID() == c.New.UID() {
		before = contentOf(c.Store, c.Old)
		e.Fields = Fields(before, after)
	}
	e.Managers = authors(before, after, e.Fields)
	return e
}

// contentOf decodes e, or failing that its metadata.
func contentOf(s *store.Store, e *store.Entry) object {
	if obj, err := s.DecodeCold(e, &unstructured.Unstructured{}); err == nil {
		return obj.(*unstructured.Unstructured).Object
	}
	obj, err := s.DecodeCold(e, &metav1.PartialObjectMetadata{})
	if err != nil {
		return nil
	}
	content, _ := patch.Content(obj) // metadata always converts
	return content
}

// authors names the field managers behind an update. Whoever changes a field
// becomes its owner. A removal leaves no owner, but its author's entry may be touched.
func authors(before, after object, found []Field) []string {
	var owners, touched []string
	old, entries := managedFields(before), managedFields(after)
	for _, d := range found {
		if d.After == nil {
			continue
		}
		holders := ownersOf(entries, d.steps)
		if d.Root() == "data" {
			if indirect := ownersOf(entries, append([]step{{name: "stringData"}}, d.steps[1:]...)); len(indirect) > 0 {
				holders = indirect
			}
		}
		owners = append(owners, holders...)
	}
	for _, entry := range entries {
		if !slices.ContainsFunc(old, func(o object) bool { return o["manager"] == entry["manager"] && o["time"] == entry["time"] }) {
			manager, _ := entry["manager"].(string)
			touched = append(touched, manager)
		}
	}
	// A write through a Secret's stringData leaves the field with its old owner.
	if both := slices.DeleteFunc(slices.Clone(owners), func(m string) bool { return !slices.Contains(touched, m) }); len(both) > 0 {
		owners = both
	} else if len(owners) == 0 || len(touched) > 0 {
		owners = touched
	}
	slices.Sort(owners)
	return slices.Compact(owners)
}

func managedFields(obj object) (entries []object) {
	value, _, _ := unstructured.NestedFieldNoCopy(obj, "metadata", "managedFields")
	list, _ := value.([]any)
	for _, item := range list {
		if entry, ok := item.(object); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}

// ownersOf returns the managers that hold the field at steps most closely. One that is left
// with only the map around the field looks just like the owner of an atomic value.
func ownersOf(entries []object, steps []step) (managers []string) {
	closest := 1
	for _, entry := range entries {
		manager, _ := entry["manager"].(string)
		fields, _ := entry["fieldsV1"].(object)
		switch depth := ownedDepth(fields, steps); {
		case depth > closest:
			closest, managers = depth, []string{manager}
		case depth == closest:
			managers = append(managers, manager)
		}
	}
	return managers
}

// ownedDepth returns how many of steps lead to the field, or to a value around it, that a
// FieldsV1 tree holds. It is 0 if the tree holds neither.
func ownedDepth(fields object, steps []step) int {
	for i, s := range steps {
		if fields != nil && len(fields) == 0 {
			return i
		}
		if s.item == nil {
			fields, _ = fields["f:"+s.name].(object)
		} else {
			fields = itemFields(fields, s.item)
		}
	}
	if fields == nil {
		return 0
	}
	return len(steps)
}

func itemFields(list, item object) object {
	for name, value := range list {
		var key object
		if text, keyed := strings.CutPrefix(name, "k:"); !keyed || json.Unmarshal([]byte(text), &key) != nil {
			continue
		}
		matches := true
		for field, want := range key {
			got := item[field]
			if n, ok := got.(int64); ok {
				got = float64(n)
			}
			matches = matches && reflect.DeepEqual(got, want)
		}
		if matches {
			fields, _ := value.(object)
			return fields
		}
	}
	return nil
}
