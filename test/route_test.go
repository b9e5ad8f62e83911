package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/test/harness"
)

// A Route is another Go type for the Widget kind, with fields that are harder to write.
type Route struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              RouteFields `json:"spec,omitzero"`
	Status            RouteFields `json:"status,omitzero"`
}

type RouteFields struct {
	Address    net.IP             `json:"address,omitempty"`
	Severity   severity           `json:"severity,omitempty"`
	Count      int                `json:"count,omitempty"`
	Note       string             `json:"note,omitempty"`
	Weights    map[string]int     `json:"weights,omitempty"`
	Parents    []Parent           `json:"parents,omitempty"`
	Default    Parent             `json:"default,omitzero"`
	Desired    *Desired           `json:"desired,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// A Parent has no name, type or uid.
type Parent struct {
	Controller string `json:"controller,omitempty"`
	Port       int    `json:"port,omitempty"`
}

type Desired struct {
	Image    string    `json:"image,omitempty"`
	Replicas int       `json:"replicas"`
	Zones    []Desired `json:"zones,omitempty"`
}

// A severity is an integer that is stored as a word.
type severity int

func severities() []string { return []string{"none", "low", "high"} }

func (s severity) MarshalJSON() ([]byte, error) { return json.Marshal(severities()[s]) }

func (s *severity) UnmarshalJSON(data []byte) error {
	var word string
	err := json.Unmarshal(data, &word)
	*s = severity(max(slices.Index(severities(), word), 0))
	return err
}

func (r *Route) DeepCopyObject() runtime.Object {
	var dup Route
	data, err := json.Marshal(r)
	if err := errors.Join(err, json.Unmarshal(data, &dup)); err != nil {
		panic(err)
	}
	return &dup
}

const routeCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: routes.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Route, plural: routes}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: &fields
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                desired:
                  type: object
                  required: [REQUIRED]
                  properties:
                    image: {type: string}
                    replicas: {type: integer}
                    zones:
                      type: array
                      items: {type: object, required: [REQUIRED], properties: {image: {type: string}, replicas: {type: integer}}}
            status: *fields
`

// installRoutes installs or changes a kind of this test's own, which requires one field of each Desired.
func (e *env) installRoutes(required string) schema.GroupVersionKind {
	e.Helper()
	kind := schema.GroupVersionKind{Group: e.NS + ".example.com", Version: "v1", Kind: "Route"}
	crd, err := manifest.Parse("routes.yaml", []byte(strings.NewReplacer("GROUP", kind.Group, "REQUIRED", required).Replace(routeCRD)))
	e.OK(errors.Join(err, manifest.Apply(e.Context(), e.Config, crd)))
	return kind
}

// withType has an operator use obj's Go type for kind, and no other.
func withType(kind schema.GroupVersionKind, obj runtime.Object) func(*settle.Options) {
	return func(o *settle.Options) {
		o.Scheme = runtime.NewScheme()
		o.Scheme.AddKnownTypeWithName(kind, obj)
	}
}

// routes starts an operator that reconciles kind as Routes, and counts its passes by object name.
func (e *env) routes(kind schema.GroupVersionKind, reconcile func(context.Context, *settle.Pass, *Route) error) *operator {
	e.Helper()
	o := e.operator(withType(kind, &Route{}))
	e.OK(settle.Register(o.Manager, settle.Controller[*Route]{
		Name:       "route",
		Conditions: func(r *Route) *[]metav1.Condition { return &r.Status.Conditions },
		Reconcile: func(ctx context.Context, p *settle.Pass, r *Route) error {
			defer o.passes.Add(r.Name)
			return reconcile(ctx, p, r)
		},
	}))
	return o.start()
}

// storeJSON creates the object "w" of kind, with exactly this spec and status.
func (e *env) storeJSON(kind schema.GroupVersionKind, spec, status string) *unstructured.Unstructured {
	e.Helper()
	u := harness.Create(e, e.unstructured(kind, "w"))
	e.Patch(u, `{"spec":`+spec+`}`)
	e.Patch(u, `{"status":`+status+`}`, settle.Subresource(u, "status"))
	return u
}

// storedJSON returns a top-level field of the object "w", without its conditions.
func (e *env) storedJSON(kind schema.GroupVersionKind, field string) string {
	e.Helper()
	u := harness.Get[*unstructured.Unstructured](e, e.Key("w"), settle.OfKind(kind))
	unstructured.RemoveNestedField(u.Object, field, "conditions")
	data, err := json.Marshal(u.Object[field])
	e.OK(err)
	return string(data)
}

// firstReport waits until the object "w" has conditions, and ends the test unless they say Ready.
func (e *env) firstReport(kind schema.GroupVersionKind) {
	e.Helper()
	var conditions []any
	harness.Await(e, e.Key("w"), func(u *unstructured.Unstructured) error {
		conditions, _, _ = unstructured.NestedSlice(u.Object, "status", "conditions")
		return harness.Equal("has conditions", len(conditions) > 0, true)
	}, settle.OfKind(kind))
	e.OK(harness.Says(fmt.Sprint(conditions), "reason:Reconciled"))
}
