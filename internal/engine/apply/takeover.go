package apply

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
)

// TakeOver returns the JSON patch that gives m the fields of its former
// managers, so that its next apply removes those it no longer sets. It returns
// nil if they own nothing.
func (m Manager) TakeOver(live metav1.Object) ([]byte, error) {
	isFormer := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "" && !m.isOurs(entry) && slices.Contains(m.Former, entry.Manager)
	}
	if !slices.ContainsFunc(live.GetManagedFields(), isFormer) {
		return nil, nil
	}
	// client-go merges only Update entries, and one of them per name, so each gets a name of its own.
	entries, names := slices.Clone(live.GetManagedFields()), sets.New[string]()
	for i, entry := range entries {
		if isFormer(entry) {
			entries[i].Manager += "/" + string(entry.Operation) + "/" + entry.APIVersion
			entries[i].Operation = metav1.ManagedFieldsOperationUpdate
			names.Insert(entries[i].Manager)
		}
	}
	renamed := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: live.GetResourceVersion(), ManagedFields: entries}}
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(renamed, names, m.FieldManager)
	if patch == nil || err != nil || live.GetAnnotations()[HashAnnotationPrefix+m.Controller] == "" {
		return patch, err
	}
	return m.voidHash(patch)
}

// voidHash makes patch empty the hash too. If the apply that should follow it
// fails, the child must not pass for up to date with the former fields still there.
func (m Manager) voidHash(patch []byte) ([]byte, error) {
	var operations []any
	if err := json.Unmarshal(patch, &operations); err != nil {
		return nil, err
	}
	path := "/metadata/annotations/" + strings.ReplaceAll(HashAnnotationPrefix+m.Controller, "/", "~1")
	return json.Marshal(append(operations, map[string]string{"op": "replace", "path": path, "value": ""}))
}
