package settle

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/object"
)

// An Index files objects under values of your choice, for lists with [ByIndex].
// Namespaces, labels and owners need none.
type Index[T Object] struct {
	// Name is unique among the kind's indexes.
	Name string
	// Kind is set only if T is unstructured or metadata-only.
	Kind schema.GroupVersionKind
	// Values returns the values to file obj under. It is called for each change, so
	// it must be quick, and depend on nothing but obj. If it panics, lists by this
	// index return the other objects and an error that names this one.
	Values func(obj T) []string
}

// RegisterIndex adds an index to the manager's cache. Call it before Run.
func RegisterIndex[T Object](m *Manager, index Index[T]) error {
	if index.Name == "" || index.Values == nil {
		return errors.New("an Index needs a Name and a Values function; set both")
	}
	kind, err := m.engine.Cluster.WatchedKind(reflect.TypeFor[T](), index.Kind, "Index.Kind")
	if err != nil {
		return fmt.Errorf("index %q: %w", index.Name, err)
	}
	m.engine.Cluster.Cache.Expect(kind, *new(T))
	return m.engine.AddIndex(kind, *new(T), index.Name, func(obj object.Object) []string { return index.Values(obj.(T)) })
}
