package ctrlcache

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// A form is a way to hold a kind in Go. Each has informers of its own, since transforms and indexes
// are written for one.
type form uint8

const (
	typedForm form = iota
	unstructuredForm
	metadataForm
)

// formOf takes an object or a list.
func formOf(obj runtime.Object) form {
	switch obj.(type) {
	case runtime.Unstructured:
		return unstructuredForm
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return metadataForm
	default:
		return typedForm
	}
}

func gvkOf(obj runtime.Object, scheme *runtime.Scheme) (schema.GroupVersionKind, error) {
	if value := reflect.ValueOf(obj); value.Kind() != reflect.Pointer || value.IsNil() {
		return schema.GroupVersionKind{}, errors.New("the object must be a pointer, and not nil")
	}
	return apiutil.GVKForObject(obj, scheme)
}

type kindID struct {
	gvk  schema.GroupVersionKind
	form form
}

// A kind is one version of a kind, in one form.
type kind struct {
	kindID
	resource   wire.Resource
	format     wire.Format
	blank      client.Object // only its type matters
	configs    map[string]cache.Config
	namespaces []string // the keys of configs, sorted

	feeds map[string]*feed // by namespace, once in use
}

func newKind(id kindID, s *settings) (*kind, error) {
	mapping, err := s.Mapper.RESTMapping(id.gvk.GroupKind(), id.gvk.Version)
	if err != nil {
		return nil, err
	}
	k := &kind{kindID: id, resource: wire.Resource{
		Kind:       mapping.Resource.GroupVersion().WithKind(id.gvk.Kind),
		Plural:     mapping.Resource.Resource,
		Namespaced: mapping.Scope.Name() == meta.RESTScopeNameNamespace,
	}}
	k.configs = s.configsOf(id.gvk, k.resource.Namespaced)
	k.namespaces = slices.Sorted(maps.Keys(k.configs))

	switch id.form {
	case unstructuredForm: // JSON, or fields that no Go type knows would be lost
		k.blank = &unstructured.Unstructured{}
	case metadataForm:
		k.blank, k.format = &metav1.PartialObjectMetadata{}, wire.Format{Protobuf: true, MetadataOnly: true}
	case typedForm:
		obj, err := s.Scheme.New(id.gvk)
		if err != nil {
			return nil, err
		}
		var ok bool
		if k.blank, ok = obj.(client.Object); !ok {
			return nil, fmt.Errorf("%T has no object metadata, so it cannot be cached", obj)
		}
		_, k.format.Protobuf = obj.(protobufMessage)
	}
	return k, nil
}

func (k *kind) newObject() client.Object {
	obj, _ := reflect.New(reflect.TypeOf(k.blank).Elem()).Interface().(client.Object)
	return obj
}

// find returns the feeds within a scope, if they all exist. k may be nil.
func (k *kind) find(within scope) (found feeds, complete bool) {
	if k == nil {
		return nil, false
	}
	namespaces, err := within(k)
	for _, namespace := range namespaces {
		found = append(found, k.feeds[namespace])
	}
	return found, err == nil && !slices.Contains(found, nil)
}

// holding is the scope of the one feed that would hold a namespace's objects.
func holding(namespace string) scope {
	return func(k *kind) ([]string, error) {
		for _, candidate := range []string{namespace, cache.AllNamespaces} {
			if at, ok := slices.BinarySearch(k.namespaces, candidate); ok {
				return k.namespaces[at : at+1], nil
			}
		}
		// Operators match on the words before the semicolon, as controller-runtime has no type for this.
		return nil, fmt.Errorf("unable to read %s in %q because of unknown namespace for the cache; add it to DefaultNamespaces or ByObject", k.gvk.Kind, namespace)
	}
}
