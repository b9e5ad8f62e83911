// Package owner records on a child whose it is.
//
// Most children carry a controller reference. One that cannot (it is in another
// namespace, or at cluster scope) or must not (it is to outlive its owner)
// carries a marker instead: a label to find it by, and an annotation that binds
// it to the owner's UID and to its own name. Other controllers copy labels and
// annotations onto objects of their own; the binding makes such copies void.
package owner

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// These names are stored in clusters and must never change.
const (
	Label      = "settle-k8s.github.io/owner-uid"
	Annotation = "settle-k8s.github.io/owner"
)

// An Owner identifies the object that a child belongs to.
type Owner struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
}

func (o Owner) String() string {
	return Describe(o.Kind, types.NamespacedName{Namespace: o.Namespace, Name: o.Name})
}

// Describe names an object as messages do: "Service shop/db", or "Node a".
func Describe(kind string, key types.NamespacedName) string {
	if key.Namespace == "" {
		return kind + " " + key.Name
	}
	return kind + " " + key.String()
}

// A Marker is the content of the annotation.
type Marker struct {
	Owner
	Child  string `json:"child"`
	Retain bool   `json:"retain,omitempty"`
}

func identity(kind schema.GroupKind, child metav1.Object) string {
	return kind.String() + "/" + child.GetNamespace() + "/" + child.GetName()
}

// MarkerOf returns child's marker, if it has one that was made for it.
func MarkerOf(kind schema.GroupKind, child metav1.Object) (m Marker, ok bool) {
	text, ok := child.GetAnnotations()[Annotation]
	if !ok || json.Unmarshal([]byte(text), &m) != nil || m.Child != identity(kind, child) {
		return Marker{}, false
	}
	return m, true
}

// Of returns who controls child, by reference or by marker.
func Of(kind schema.GroupKind, child metav1.Object) (Owner, bool) {
	if ref := metav1.GetControllerOfNoCopy(child); ref != nil {
		return Owner{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: ref.UID}, true
	}
	m, ok := MarkerOf(kind, child)
	return m.Owner, ok
}

// Refers reports whether any of child's references names uid.
func Refers(child metav1.Object, uid types.UID) bool {
	return slices.ContainsFunc(child.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == uid })
}

// Names reports whether any of child's references, or its marker, names uid.
func Names(kind schema.GroupKind, child metav1.Object, uid types.UID) bool {
	if Refers(child, uid) {
		return true
	}
	m, ok := MarkerOf(kind, child)
	return ok && m.UID == uid
}

// CanReference reports whether the garbage collector would honour a reference from child to o.
func (o Owner) CanReference(child metav1.Object) bool {
	return o.Namespace == "" || o.Namespace == child.GetNamespace()
}

// Reference makes o the controller of child.
func (o Owner) Reference(child metav1.Object) error {
	if other := metav1.GetControllerOfNoCopy(child); other != nil && other.UID != o.UID {
		return fmt.Errorf("%s is already controlled by %s %s, and can have only one controller", child.GetName(), other.Kind, other.Name)
	}
	ref := metav1.OwnerReference{APIVersion: o.APIVersion, Kind: o.Kind, Name: o.Name, UID: o.UID, Controller: new(true), BlockOwnerDeletion: new(true)}
	child.SetOwnerReferences(append(o.others(child), ref))
	return nil
}

// Unreference removes child's references to o.
func (o Owner) Unreference(child metav1.Object) { child.SetOwnerReferences(o.others(child)) }

func (o Owner) others(child metav1.Object) (refs []metav1.OwnerReference) {
	for _, ref := range child.GetOwnerReferences() {
		if ref.UID != o.UID {
			refs = append(refs, ref)
		}
	}
	return refs
}

// Mark gives child a marker for o.
func (o Owner) Mark(kind schema.GroupKind, child metav1.Object, retain bool) error {
	text, err := json.Marshal(Marker{Owner: o, Child: identity(kind, child), Retain: retain})
	if err != nil {
		return err
	}
	child.SetLabels(with(child.GetLabels(), Label, string(o.UID)))
	child.SetAnnotations(with(child.GetAnnotations(), Annotation, string(text)))
	return nil
}

func with(m map[string]string, key, value string) map[string]string {
	result := map[string]string{}
	maps.Copy(result, m)
	result[key] = value
	return result
}
