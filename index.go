package settle

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/outcome"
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
	kind, err := watchedKind[T](m, index.Kind, "Index.Kind")
	if err != nil {
		return fmt.Errorf("index %q: %w", index.Name, err)
	}
	values := func(raw wire.Object) (values []string, err error) {
		var like T
		obj, err := m.cache.Decode(raw, kind, like)
		if err != nil {
			return nil, err
		}
		key := KeyOf(obj.(T))
		if err = outcome.Recover(func() error { values = index.Values(obj.(T)); return nil }); err != nil {
			m.opts.Logger.Error("An index function failed", "index", index.Name, "kind", kind.Kind, "object", key.String(), errorAttr(err, obj))
			return nil, fmt.Errorf("the function of index %q panicked; see the log", index.Name)
		}
		return slices.Compact(slices.Sorted(slices.Values(values))), nil
	}
	return m.beforeRun("index "+index.Name, func() error {
		if !m.cache.AddIndex(kind, index.Name, values) {
			return fmt.Errorf("%s already has an index named %q; give this one another Name", kind.Kind, index.Name)
		}
		return nil
	})
}

// watchedKind is kindOf for a function that is shown objects as the watch delivers them.
func watchedKind[T Object](m *Manager, named schema.GroupVersionKind, setting string) (schema.GroupVersionKind, error) {
	var like T
	kind, err := kindOf[T](&m.kinds, named, setting)
	if err == nil && m.cache.Scope(kind.GroupKind()).OnDemand && !cache.IsMetadata(like) {
		err = fmt.Errorf("only the metadata of each %s is watched; use *metav1.PartialObjectMetadata, or set Bodies to settle.BodiesAlways in Options.Kinds", kind.Kind)
	}
	return kind, err
}
