package object

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kinds finds the kind of a Go value or type. It is safe for concurrent use.
type Kinds struct {
	Scheme *runtime.Scheme
	byType sync.Map // reflect.Type to []schema.GroupVersionKind
}

// Of returns the kind of obj.
func (k *Kinds) Of(obj runtime.Object) (schema.GroupVersionKind, error) {
	if IsNil(obj) {
		return schema.GroupVersionKind{}, errors.New("the object is nil; pass a pointer to one, such as &corev1.Service{}")
	}
	named := obj.GetObjectKind().GroupVersionKind()
	if !IsGeneric(obj) {
		return k.registered(reflect.TypeOf(obj), named)
	}
	if named.Kind == "" || named.Version == "" {
		return named, fmt.Errorf("a %T does not say what it is; set its apiVersion and kind", obj)
	}
	return named, nil
}

// OfType returns the kind that goType stands for. A generic type needs named,
// which the user sets through setting.
func (k *Kinds) OfType(goType reflect.Type, named schema.GroupVersionKind, setting string) (schema.GroupVersionKind, error) {
	like, _ := reflect.Zero(goType).Interface().(runtime.Object)
	switch {
	case goType.Kind() != reflect.Pointer:
		return named, fmt.Errorf("%v is not a pointer to an object type; use one such as *corev1.Service", goType)
	case IsGeneric(like) && (named.Kind == "" || named.Version == ""):
		return named, fmt.Errorf("%v can be of any kind; name a version and kind with %s", goType, setting)
	case IsGeneric(like):
		return named, nil
	case !named.Empty():
		return named, fmt.Errorf("%s is for unstructured and metadata-only objects, and %v has a kind of its own; remove it", setting, goType)
	default:
		return k.registered(goType, named)
	}
}

// registered looks goType up in the scheme. named picks among several kinds.
func (k *Kinds) registered(goType reflect.Type, named schema.GroupVersionKind) (schema.GroupVersionKind, error) {
	found, ok := k.byType.Load(goType)
	if !ok {
		gvks, _, err := k.Scheme.ObjectKinds(reflect.New(goType.Elem()).Interface().(runtime.Object))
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
