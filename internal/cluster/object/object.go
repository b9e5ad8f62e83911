// Package object handles Kubernetes objects of any Go type: typed, unstructured or metadata-only.
package object

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/patch"
)

// An Object is a pointer to a Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// A Key names an object of a known kind.
type Key = types.NamespacedName

// KeyOf returns obj's namespace and name.
func KeyOf(obj metav1.Object) Key { return Key{Namespace: obj.GetNamespace(), Name: obj.GetName()} }

// KeyText is key without the slash of an empty namespace.
func KeyText(key Key) string {
	if key.Namespace == "" {
		return key.Name
	}
	return key.String()
}

// Describe names an object as messages do: "Service shop/db", or "Node a".
func Describe(kind string, key Key) string { return kind + " " + KeyText(key) }

// IsGeneric reports whether obj's Go type serves for any kind.
func IsGeneric(obj runtime.Object) bool {
	switch obj.(type) {
	case *unstructured.Unstructured, *metav1.PartialObjectMetadata:
		return true
	}
	return false
}

// IsNil reports whether obj is anything but a pointer to an object.
func IsNil(obj runtime.Object) bool {
	value := reflect.ValueOf(obj)
	return value.Kind() != reflect.Pointer || value.IsNil()
}

// Overwrite makes obj equal to from, which is of the same Go type and is not used again.
func Overwrite(obj, from runtime.Object) {
	reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(from).Elem())
}

// DeepCopy copies obj. Unlike DeepCopyObject, it does not panic if a user put an
// int or a []string in unstructured content.
func DeepCopy(obj Object) Object {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return &unstructured.Unstructured{Object: patch.Copy(u.Object)}
	}
	return obj.DeepCopyObject().(Object)
}

// NewLike returns an empty object of obj's Go type.
func NewLike(obj Object) Object {
	return reflect.New(reflect.TypeOf(obj).Elem()).Interface().(Object)
}
