package webhook_test

import (
	"encoding/json"
	"errors"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/settle-k8s/settle/webhook"
)

// A gadget is one version of the kind Gadget.
type gadget[Spec any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
}

func (g *gadget[Spec]) DeepCopyObject() runtime.Object {
	copied := &gadget[Spec]{}
	data, _ := json.Marshal(g)
	_ = json.Unmarshal(data, copied)
	return copied
}

type (
	Gadget      = gadget[GadgetSpec]
	BetaGadget  = gadget[struct{ Dozens, Singles int64 }]
	AlphaGadget = gadget[struct{ Size string }]
)

type GadgetSpec struct {
	Size   int64              `json:"size"`
	Colour string             `json:"colour,omitempty"`
	Weight *resource.Quantity `json:"weight,omitempty"`
	Box    Box                `json:"box"`
	Lid    Box                `json:"lid,omitzero"`
	Stand  *Box               `json:"stand,omitempty"`
	Parts  []Box              `json:"parts,omitempty"`
}

type Box struct {
	Width  int `json:"width"`
	Height int `json:"height"`
}

func gadgetKind(version string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "example.com", Version: version, Kind: "Gadget"}
}

func gadgetScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	_ = builtin.AddToScheme(scheme)
	scheme.AddKnownTypeWithName(gadgetKind("v1"), &Gadget{})
	scheme.AddKnownTypeWithName(gadgetKind("v1beta1"), &BetaGadget{})
	scheme.AddKnownTypeWithName(gadgetKind("v1alpha1"), &AlphaGadget{})
	return scheme
}

func betaConversion() webhook.Conversion[*Gadget, *BetaGadget] {
	return webhook.Conversion[*Gadget, *BetaGadget]{
		ToHub: func(from *BetaGadget, to *Gadget) error {
			to.Spec.Size = 12*from.Spec.Dozens + from.Spec.Singles
			return nil
		},
		FromHub: func(from *Gadget, to *BetaGadget) error {
			to.Spec.Dozens, to.Spec.Singles = from.Spec.Size/12, from.Spec.Size%12
			return nil
		},
	}
}

func alphaConversion() webhook.Conversion[*Gadget, *AlphaGadget] {
	return webhook.Conversion[*Gadget, *AlphaGadget]{
		ToHub: func(from *AlphaGadget, to *Gadget) (err error) {
			if from.Spec.Size == "panic" {
				panic("out of cheese")
			}
			if to.Spec.Size, err = strconv.ParseInt(from.Spec.Size, 10, 64); err != nil {
				return errors.New("the size is no number")
			}
			return nil
		},
		FromHub: func(from *Gadget, to *AlphaGadget) error {
			to.Spec.Size = strconv.FormatInt(from.Spec.Size, 10)
			return nil
		},
	}
}
