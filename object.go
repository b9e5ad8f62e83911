package settle

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// An Object is a pointer to a Kubernetes object: of a Go type in the manager's
// scheme, an *unstructured.Unstructured, or a *metav1.PartialObjectMetadata.
type Object interface {
	metav1.Object
	runtime.Object
}

// A Key names an object of a known kind. For a cluster-scoped kind its namespace is empty.
type Key = types.NamespacedName

// KeyOf returns obj's namespace and name.
func KeyOf(obj Object) Key {
	return Key{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}
