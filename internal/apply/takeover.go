package apply

import (
	"slices"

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
	return csaupgrade.UpgradeManagedFieldsPatch(renamed, names, m.FieldManager)
}
