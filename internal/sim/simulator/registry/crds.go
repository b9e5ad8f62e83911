package registry

import (
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

func (r *Registry) crds() *kinds.Kind {
	return r.Builtin(apiextensionsv1.GroupName, "customresourcedefinitions")
}

func isEstablished(crd *apiextensionsv1.CustomResourceDefinition) bool {
	return apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established)
}

// establish validates a CRD that is about to be stored, and fills in its
// status. It returns the kinds to serve, or nil if that is not to change.
func (r *Registry) establish(k *kinds.Kind, crd *apiextensionsv1.CustomResourceDefinition) ([]*kinds.Kind, error) {
	old, _ := r.Stored(k, KeyOf(crd)).(*apiextensionsv1.CustomResourceDefinition)
	if old != nil && old.Generation == crd.Generation {
		return nil, nil
	}
	for _, v := range crd.Spec.Versions {
		if v.Storage && !slices.Contains(crd.Status.StoredVersions, v.Name) {
			crd.Status.StoredVersions = append(crd.Status.StoredVersions, v.Name)
		}
	}
	versions, err := r.compiler.Compile(crd, old, r.webhooks)
	if err != nil {
		return nil, err
	}
	set := func(t apiextensionsv1.CustomResourceDefinitionConditionType, status apiextensionsv1.ConditionStatus, reason, message string) {
		apihelpers.SetCRDCondition(crd, apiextensionsv1.CustomResourceDefinitionCondition{Type: t, Status: status, Reason: reason, Message: message})
	}
	names := crd.Spec.Names
	if r.Builtin(crd.Spec.Group, names.Plural) != nil {
		return nil, kinds.Unsupported("a CRD for the built-in resource %s", crd.Name)
	}
	if r.Find(func(k *kinds.Kind) bool {
		return k.Group == crd.Spec.Group && k.Kind == names.Kind && k.Plural != names.Plural
	}) != nil {
		set(apiextensionsv1.NamesAccepted, apiextensionsv1.ConditionFalse, "KindConflict", fmt.Sprintf("%q is already in use", names.Kind))
		return nil, nil
	}
	crd.Status.AcceptedNames = names
	set(apiextensionsv1.NamesAccepted, apiextensionsv1.ConditionTrue, "NoConflicts", "no conflicts found")
	set(apiextensionsv1.Established, apiextensionsv1.ConditionTrue, "InitialNamesAccepted", "the initial names have been accepted")
	return versions, nil
}

// define serves a CRD's resource in the given versions, and ends its watches.
func (r *Registry) define(crd *apiextensionsv1.CustomResourceDefinition, versions []*kinds.Kind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.ensureTable(schema.GroupResource{Group: crd.Spec.Group, Resource: crd.Spec.Names.Plural})
	t.views = versions
	for w := range t.watches {
		w.ended = true
		w.signal()
	}
	clear(t.watches)
}
