package settle

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/patch"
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

// kinds finds the kind of a Go value.
type kinds struct {
	scheme *runtime.Scheme
	byType sync.Map // reflect.Type to []schema.GroupVersionKind
}

// isGeneric reports whether obj's Go type serves for any kind.
func isGeneric(obj runtime.Object) bool {
	switch obj.(type) {
	case *unstructured.Unstructured, *metav1.PartialObjectMetadata:
		return true
	}
	return false
}

func isNil(obj Object) bool {
	value := reflect.ValueOf(obj)
	return value.Kind() != reflect.Pointer || value.IsNil()
}

// of returns the kind of obj.
func (k *kinds) of(obj Object) (schema.GroupVersionKind, error) {
	if isNil(obj) {
		return schema.GroupVersionKind{}, errors.New("the object is nil; pass a pointer to one, such as &corev1.Service{}")
	}
	named := obj.GetObjectKind().GroupVersionKind()
	if !isGeneric(obj) {
		return k.registered(reflect.TypeOf(obj), named)
	}
	if named.Kind == "" || named.Version == "" {
		return named, fmt.Errorf("a %T does not say what it is; set its apiVersion and kind", obj)
	}
	return named, nil
}

// kindOf returns the kind that T stands for. A generic T needs named, which the caller sets through setting.
func kindOf[T Object](k *kinds, named schema.GroupVersionKind, setting string) (schema.GroupVersionKind, error) {
	return k.ofType(reflect.TypeFor[T](), named, setting)
}

func (k *kinds) ofType(goType reflect.Type, named schema.GroupVersionKind, setting string) (schema.GroupVersionKind, error) {
	like, _ := reflect.Zero(goType).Interface().(runtime.Object)
	switch {
	case goType.Kind() != reflect.Pointer:
		return named, fmt.Errorf("%v is not a pointer to an object type; use one such as *corev1.Service", goType)
	case isGeneric(like) && (named.Kind == "" || named.Version == ""):
		return named, fmt.Errorf("%v can be of any kind; name a version and kind with %s", goType, setting)
	case isGeneric(like):
		return named, nil
	case !named.Empty():
		return named, fmt.Errorf("%s is for unstructured and metadata-only objects, and %v has a kind of its own; remove it", setting, goType)
	default:
		return k.registered(goType, named)
	}
}

// registered looks goType up in the scheme. named picks among several kinds.
func (k *kinds) registered(goType reflect.Type, named schema.GroupVersionKind) (schema.GroupVersionKind, error) {
	found, ok := k.byType.Load(goType)
	if !ok {
		gvks, _, err := k.scheme.ObjectKinds(reflect.New(goType.Elem()).Interface().(runtime.Object))
		if err != nil {
			return named, fmt.Errorf("%v is not in the manager's scheme; call its package's AddToScheme on the scheme in Options.Scheme", goType)
		}
		found, _ = k.byType.LoadOrStore(goType, gvks)
	}
	switch gvks := found.([]schema.GroupVersionKind); {
	case len(gvks) == 1:
		return gvks[0], nil
	case slices.Contains(gvks, named):
		return named, nil
	default:
		return named, fmt.Errorf("%v is in the scheme as each of %v; register it once, or use unstructured objects", goType, gvks)
	}
}

// overwrite makes obj equal to from, which is of the same Go type and is not used again.
func overwrite(obj, from runtime.Object) {
	reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(from).Elem())
}

// deepCopy copies obj. Unlike DeepCopyObject, it does not panic if a user put an
// int or a []string in unstructured content.
func deepCopy(obj Object) Object {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return &unstructured.Unstructured{Object: patch.Copy(u.Object)}
	}
	return obj.DeepCopyObject().(Object)
}

// newLike returns an empty object of obj's Go type.
func newLike(obj Object) Object {
	return reflect.New(reflect.TypeOf(obj).Elem()).Interface().(Object)
}

// content returns obj as decoded JSON.
func content(obj runtime.Object) (map[string]any, error) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return patch.Copy(u.Object), nil
	}
	return runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
}
