// Package owner defines what children and owners store about each other.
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
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/object"
)

// These names are stored in clusters and must never change.
const (
	Domain     = "settle-k8s.github.io"
	Label      = Domain + "/owner-uid"
	Annotation = Domain + "/owner"
)

// IsReserved reports whether a label or annotation is the runtime's.
func IsReserved(key string) bool {
	prefix, _, _ := strings.Cut(key, "/")
	return strings.HasSuffix(prefix, "."+Domain) || key == Label || key == Annotation
}

// An Owner identifies the object that a child belongs to.
type Owner struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
}

// For returns obj, of kind, as an owner.
func For(kind schema.GroupVersionKind, obj metav1.Object) Owner {
	return Owner{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID()}
}

// Key returns the owner's namespace and name.
func (o Owner) Key() object.Key { return object.Key{Namespace: o.Namespace, Name: o.Name} }

func (o Owner) String() string { return object.Describe(o.Kind, o.Key()) }

// ID returns the part of the owner's identity that survives a restore from backup.
func (o Owner) ID() ID {
	return IDOf(schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).GroupKind(), o.Key())
}

// An ID is an object's kind, namespace and name, as KIND.GROUP/NAMESPACE/NAME.
type ID string

// IDOf returns the ID of the object of kind at key.
func IDOf(kind schema.GroupKind, key object.Key) ID {
	return ID(kind.String() + "/" + key.Namespace + "/" + key.Name)
}

// In returns the ID of the same object in the named cluster, which is empty for the operator's own.
func (id ID) In(cluster string) ID {
	if cluster == "" {
		return id
	}
	return id + "/" + ID(cluster)
}

// Split is the inverse of IDOf.
func (id ID) Split() (kind schema.GroupKind, key object.Key) {
	kindText, rest, _ := strings.Cut(string(id), "/")
	key.Namespace, key.Name, _ = strings.Cut(rest, "/")
	return schema.ParseGroupKind(kindText), key
}

// A Marker is the content of the annotation.
type Marker struct {
	Owner
	Child  ID   `json:"child"`
	Retain bool `json:"retain,omitempty"`
}

// MarkerOf returns child's marker, if it has one that was made for it.
func MarkerOf(kind schema.GroupKind, child metav1.Object) (m Marker, ok bool) {
	text, ok := child.GetAnnotations()[Annotation]
	if !ok || json.Unmarshal([]byte(text), &m) != nil || m.Child != IDOf(kind, object.KeyOf(child)) {
		return Marker{}, false
	}
	return m, true
}

// Of returns who controls child, by reference or by marker. A reference does not
// say whether its owner has a namespace, so the result then has none.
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
	text, err := json.Marshal(Marker{Owner: o, Child: IDOf(kind, object.KeyOf(child)), Retain: retain})
	if err != nil {
		return err
	}
	child.SetLabels(with(child.GetLabels(), Label, string(o.UID)))
	child.SetAnnotations(with(child.GetAnnotations(), Annotation, string(text)))
	return nil
}

// Unmark removes child's marker.
func Unmark(child metav1.Object) {
	labels, annotations := child.GetLabels(), child.GetAnnotations()
	delete(labels, Label)
	delete(annotations, Annotation)
	child.SetLabels(labels)
	child.SetAnnotations(annotations)
}

func with(m map[string]string, key, value string) map[string]string {
	result := map[string]string{}
	maps.Copy(result, m)
	result[key] = value
	return result
}
