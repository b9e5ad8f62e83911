package test

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/settle-k8s/settle/test/harness"
)

// Widget is the custom kind of testdata/widgets.yaml.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              WidgetSpec   `json:"spec"`
	Status            WidgetStatus `json:"status,omitzero"`
}

type WidgetSpec struct {
	Size  int    `json:"size,omitempty"`
	Mode  string `json:"mode,omitempty"`
	Parts []Part `json:"parts,omitempty"`
}

type Part struct {
	Name  string `json:"name"`
	Count int    `json:"count,omitempty"`
}

type WidgetStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Size               int                `json:"size,omitempty"`
	Note               string             `json:"note,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

func (w *Widget) DeepCopyObject() runtime.Object {
	dup := *w
	w.DeepCopyInto(&dup.ObjectMeta)
	dup.Spec.Parts, dup.Status.Conditions = slices.Clone(w.Spec.Parts), slices.Clone(w.Status.Conditions)
	return &dup
}

func widgetConditions(w *Widget) *[]metav1.Condition { return &w.Status.Conditions }

func widgetKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "test.example.com", Version: "v1", Kind: "Widget"}
}

func widgetScheme(t *testing.T) *runtime.Scheme {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(widgetKind(), &Widget{})
	harness.Must(t, builtin.AddToScheme(scheme))
	return scheme
}
