package test

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/manifest"
)

// Lamp is the custom kind of testdata/lamps.yaml.
type Lamp struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              LampSpec `json:"spec"`
}

type LampSpec struct {
	Lit   bool   `json:"lit,omitempty"`
	Bulbs int    `json:"bulbs,omitempty"`
	Color string `json:"color,omitempty"`
}

func (l *Lamp) DeepCopyObject() runtime.Object {
	dup := *l
	l.DeepCopyInto(&dup.ObjectMeta)
	return &dup
}

func lampKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "lighting.example.com", Version: "v1", Kind: "Lamp"}
}

func lamp(e *env, spec LampSpec) *Lamp {
	l := &Lamp{ObjectMeta: e.Meta("child"), Spec: spec}
	l.SetGroupVersionKind(lampKind())
	return l
}

// installLamps installs the kind, and returns the option that teaches it to an operator.
func installLamps(e *env) func(*settle.Options) {
	e.Helper()
	crd, err := manifest.Read("testdata/lamps.yaml")
	e.OK(err)
	e.OK(manifest.Apply(e.Context(), e.Config, crd))
	scheme := widgetScheme(e.T)
	scheme.AddKnownTypeWithName(lampKind(), &Lamp{})
	return func(o *settle.Options) { o.Scheme = scheme }
}
