package property

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	builtin "k8s.io/client-go/kubernetes/scheme"
)

const (
	group      = "property.example.com"
	parentsCRD = "testdata/parents.yaml"
)

// A Parent is the owner in both tests.
type Parent struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              ParentSpec   `json:"spec"`
	Status            ParentStatus `json:"status,omitzero"`
}

type ParentSpec struct {
	// Serial tells a parent from an earlier one of its name. Unlike a UID, it survives a restore.
	Serial int `json:"serial,omitempty"`
	// Plans says what each controller is to do.
	Plans map[string]Plan `json:"plans,omitempty"`
}

type ParentStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

func (p *Parent) DeepCopyObject() runtime.Object {
	dup := *p
	p.DeepCopyInto(&dup.ObjectMeta)
	dup.Spec.Plans, dup.Status.Conditions = maps.Clone(p.Spec.Plans), slices.Clone(p.Status.Conditions)
	for name, plan := range dup.Spec.Plans {
		plan.Children = slices.Clone(plan.Children)
		dup.Spec.Plans[name] = plan
	}
	return &dup
}

func parentConditions(p *Parent) *[]metav1.Condition { return &p.Status.Conditions }

func parents() resource { return resourceOf(group+"/v1", "Parent", "parents") }

// A resource is a kind, and where it is served.
type resource struct {
	schema.GroupVersionKind
	plural string
}

func resourceOf(apiVersion, kind, plural string) resource {
	return resource{schema.FromAPIVersionAndKind(apiVersion, kind), plural}
}

func (r resource) path() schema.GroupVersionResource { return r.GroupVersion().WithResource(r.plural) }

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(parents().GroupVersionKind, &Parent{})
	scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: group, Version: "v1", Kind: "Gadget"}, &Gadget{})
	scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: group, Version: "v2", Kind: "Gadget"}, &GadgetV2{})
	return scheme, builtin.AddToScheme(scheme)
}
