package intent

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/patch"
)

// A Manager is one controller's identity in the managedFields of its children.
type Manager struct {
	Controller   string
	FieldManager string
}

// HasEntry reports whether managedFields shows an apply by m.
func (m Manager) HasEntry(child metav1.Object) bool {
	return slices.ContainsFunc(child.GetManagedFields(), m.applied)
}

// SetReference reports whether managedFields shows that m set an owner reference. A restore
// that strips the reference leaves that trace, and the garbage collector's orphaning does not.
func (m Manager) SetReference(child metav1.Object) bool {
	return slices.ContainsFunc(child.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return m.applied(entry) && len(parseFields(entry).at("f:metadata").at("f:ownerReferences")) > 0
	})
}

// Peers returns the other controllers whose apply managedFields shows, with their hash annotation.
func (m Manager) Peers(child metav1.Object) (controllers []string) {
	for _, entry := range child.GetManagedFields() {
		if entry.Manager != m.FieldManager {
			controllers = append(controllers, hashesIn(entry, parseFields(entry))...)
		}
	}
	return slices.DeleteFunc(controllers, func(name string) bool {
		return name == m.Controller || child.GetAnnotations()[owner.HashPrefix+name] == ""
	})
}

// hashesIn returns the controllers whose hash annotation entry applied.
func hashesIn(entry metav1.ManagedFieldsEntry, fields fieldSet) (controllers []string) {
	for step := range fields.at("f:metadata").at("f:annotations") {
		if name, ok := strings.CutPrefix(step, "f:"+owner.HashPrefix); ok && entry.Operation == metav1.ManagedFieldsOperationApply {
			controllers = append(controllers, name)
		}
	}
	return controllers
}

func (m Manager) applied(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == m.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
}

// A fieldSet is a node of a FieldsV1 tree. Its steps are "f:name" for a field,
// "k:{…}" for a list item with those keys, "v:value" for a member of a set, and
// "." for the node itself. One without steps holds its value whole.
type fieldSet map[string]any

func parseFields(entry metav1.ManagedFieldsEntry) (fields fieldSet) {
	if entry.FieldsV1 == nil || utiljson.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
		return nil
	}
	return fields
}

func (s fieldSet) at(step string) fieldSet {
	inner, _ := s[step].(map[string]any)
	return inner
}

// A role is how a field manager stands to the controller.
type role uint8

const (
	ours    role = iota // the controller's apply
	patched             // the controller's own patch, which also takes defaults, and so shows only the schema
	former              // one whose fields are being taken over
	peer                // another controller's apply
	foreign             // anybody else
)

// A holder is what one field manager holds at some position.
type holder struct {
	role   role
	fields fieldSet
}

func (m Manager) holders(entries []metav1.ManagedFieldsEntry, formers []string) (holders []holder) {
	for _, entry := range entries {
		h := holder{foreign, parseFields(entry)}
		switch {
		case entry.Subresource == "status":
			continue
		case m.applied(entry):
			h.role = ours
		case entry.Subresource == "" && slices.Contains(formers, entry.Manager):
			h.role = former
		case entry.Manager == m.FieldManager:
			h.role = patched
		case slices.ContainsFunc(hashesIn(entry, h.fields), func(name string) bool { return name != m.Controller }):
			h.role = peer
		}
		holders = append(holders, h)
	}
	return holders
}

func descend(holders []holder, name string) (inner []holder) {
	for _, h := range holders {
		if fields := h.fields.at("f:" + name); fields != nil {
			inner = append(inner, holder{h.role, fields})
		}
	}
	return inner
}

// isWhole reports whether somebody holds the value, and nobody a part of it, as for an atomic one.
func isWhole(holders []holder) bool {
	return len(holders) > 0 && !slices.ContainsFunc(holders, func(h holder) bool { return len(h.fields) > 0 })
}

// listKeys are the fields that tell a list's items apart. A set of scalars has none.
type listKeys []string

// keysOf returns the keys of a list, if any holder has an item of it.
func keysOf(holders []holder) (keys listKeys, known bool) {
	names := map[string]bool{}
	for _, h := range holders {
		for step := range h.fields {
			if item, ok := parseStep(step); ok {
				fields, _ := item.(patch.Object)
				for name := range fields {
					names[name] = true
				}
				known = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names)), known
}

func parseStep(step string) (item any, ok bool) {
	ok = (strings.HasPrefix(step, "k:") || strings.HasPrefix(step, "v:")) && utiljson.Unmarshal([]byte(step[2:]), &item) == nil
	return item, ok
}

// id identifies an item by its keys.
func (keys listKeys) id(item any) string {
	if len(keys) == 0 {
		return fmt.Sprint(item)
	}
	return keys.values(item)
}

func (keys listKeys) values(item any) (id string) {
	fields, _ := item.(patch.Object)
	for _, name := range keys {
		value := fields[name]
		if name == "protocol" && value == nil {
			value = "TCP"
		}
		id += fmt.Sprintf("%v\x00", value)
	}
	return id
}

// completes reports whether live could be want, with defaults for the keys that it lacks.
func (keys listKeys) completes(want, live any) (lacking bool) {
	wanted, _ := want.(patch.Object)
	stored, _ := live.(patch.Object)
	for _, name := range keys {
		if value, ok := wanted[name]; !ok {
			lacking = true
		} else if !isScalar(value) || value != stored[name] {
			return false
		}
	}
	return lacking
}

// byItem returns the holders of each item of a list, by its id.
func (keys listKeys) byItem(holders []holder) map[string][]holder {
	items := map[string][]holder{}
	for _, h := range holders {
		for step := range h.fields {
			if item, ok := parseStep(step); ok {
				id := keys.id(item)
				items[id] = append(items[id], holder{h.role, h.fields.at(step)})
			}
		}
	}
	return items
}
