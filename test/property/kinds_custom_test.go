package property

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/settle-k8s/settle/internal/dev/manifest"
)

const gadgetsCRD = "testdata/gadgets.yaml"

func gadget() kind {
	return kind{
		resource: resourceOf(group+"/v1", "Gadget", "gadgets"),
		knobs: []knob{
			oneOf("spec", `engine: steam`, `engine: diesel`).immutable(),
			replicas(),
			maybe("spec", `enabled: true`).orZero(`enabled: false`),
			maybe("spec", `mode: manual`, `mode: auto`).orZero(`mode: ""`),
			maybe("spec", `settings: {a: "1"}`, `settings: {a: "2", b.c: ""}`),
			maybe("spec", `args: [up, fast]`, `args: [fast, up]`, `args: []`),
			maybe("spec", `tags: [red]`, `tags: [red, blue]`, `tags: [blue, red]`),
			maybe("spec", `members: [{name: a}]`, `members: [{name: a, weight: 5}, {name: b, zone: east}]`, `members: [{name: b}, {name: a, zone: west}]`),
			maybe("spec.storage", `disk: {name: local}`, `disk: {name: local, tier: fast}`, `bucket: {name: remote}`),
		},
		extras: []knob{oneOf("spec",
			`enabled: false`, `settings: {z: "9"}`, `tags: [green]`, `members: [{name: c}]`, `members: [{name: a, zone: north}]`, `storage: {disk: {tier: cold}}`,
		)},
		scalable:       true,
		otherVersion:   "v2",
		defaultsToTrue: ".spec.enabled",
	}
}

type Gadget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              GadgetSpec `json:"spec"`
}

type GadgetV2 struct {
	Gadget `json:",inline"`
}

type GadgetSpec struct {
	Engine   string            `json:"engine"`
	Replicas *int32            `json:"replicas,omitempty"`
	Enabled  bool              `json:"enabled,omitempty"`
	Mode     string            `json:"mode,omitempty"`
	Settings map[string]string `json:"settings,omitempty"`
	Args     []string          `json:"args,omitempty"`
	Tags     []string          `json:"tags,omitempty"`
	Members  []GadgetMember    `json:"members,omitempty"`
	Storage  *GadgetStorage    `json:"storage,omitempty"`
}

type GadgetMember struct {
	Name   string `json:"name"`
	Zone   string `json:"zone,omitempty"`
	Weight int32  `json:"weight,omitempty"`
}

type GadgetStorage struct {
	Disk   *GadgetStore `json:"disk,omitempty"`
	Bucket *GadgetStore `json:"bucket,omitempty"`
}

type GadgetStore struct {
	Name string `json:"name"`
	Tier string `json:"tier,omitempty"`
}

func (g *Gadget) DeepCopyObject() runtime.Object {
	dup := &Gadget{TypeMeta: g.TypeMeta, ObjectMeta: *g.DeepCopy()}
	if err := json.Unmarshal([]byte(encode(g.Spec)), &dup.Spec); err != nil {
		panic(err)
	}
	if g.Spec.Args != nil { // JSON leaves out a list that is empty
		dup.Spec.Args = append([]string{}, g.Spec.Args...)
	}
	return dup
}

func (g *GadgetV2) DeepCopyObject() runtime.Object {
	return &GadgetV2{*g.Gadget.DeepCopyObject().(*Gadget)}
}

// gadgetTypes has upstream make a schema from the CRD, whose versions are alike.
func gadgetTypes() (managedfields.TypeConverter, error) {
	crds, err := manifest.Read(gadgetsCRD)
	if err != nil {
		return nil, err
	}
	versions, _, err := unstructured.NestedSlice(crds[0].Object, "spec", "versions")
	if err != nil {
		return nil, err
	}
	var model spec.Schema
	if err := json.Unmarshal([]byte(encode(versions[0].(object)["schema"].(object)["openAPIV3Schema"])), &model); err != nil {
		return nil, err
	}
	texts := *spec.MapProperty(spec.StringProperty())
	model.SetProperty("apiVersion", *spec.StringProperty()).SetProperty("kind", *spec.StringProperty())
	model.SetProperty("metadata", *new(spec.Schema).Typed("object", "").SetProperty("labels", texts).SetProperty("annotations", texts))
	model.AddExtension("x-kubernetes-group-version-kind", []any{object{"group": group, "version": "v1", "kind": "Gadget"}})
	return managedfields.NewTypeConverter(map[string]*spec.Schema{"Gadget": &model}, false)
}
