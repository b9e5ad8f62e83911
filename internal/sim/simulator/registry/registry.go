// Package registry stores the simulated API server's objects, and gives each
// verb the meaning that it has in Kubernetes.
//
// Objects that it returns are shared and must not be changed. Reads are safe at
// any time. Writes happen within [Registry.Exclusively].
package registry

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

const (
	// firstRevision leaves low resourceVersions unused, as they are on any real cluster.
	firstRevision = 100
	// A change is forgotten once it is this old and so many later ones follow it.
	historyAge, historyLength = 5 * time.Minute, 100
)

// A Registry is one cluster's state.
type Registry struct {
	catalog  *kinds.Catalog
	compiler *kinds.Compiler
	webhooks Webhooks
	onChange func(Change)

	// writer is a channel because waiting for a mutex would stop synctest's clock.
	writer     chan struct{}
	identities identities // guarded by writer

	mu       sync.RWMutex
	revision uint64
	tables   map[schema.GroupResource]*table
}

// A table holds one resource.
type table struct {
	views     []*kinds.Kind
	records   map[types.NamespacedName]*record
	history   []Change
	compacted uint64 // history has every change after this revision
	watches   map[*Watch]struct{}
}

type record struct {
	object kinds.Object
	data   []byte // equal for objects that differ in resourceVersion at most
}

// A Change is one stored write.
type Change struct {
	Type watch.EventType
	// Object is as stored. If it was deleted, it is as last stored, with the deletion's resourceVersion.
	Object               kinds.Object
	Manager, Subresource string

	previous kinds.Object // nil if it was added
	revision uint64
	at       time.Time
}

// New returns a Registry with no objects. It calls onChange after each write,
// before the next can begin.
func New(compiler *kinds.Compiler, webhooks Webhooks, onChange func(Change)) (*Registry, error) {
	catalog, err := kinds.Builtin()
	if err != nil {
		return nil, err
	}
	r := &Registry{
		catalog:    catalog,
		compiler:   compiler,
		webhooks:   webhooks,
		onChange:   onChange,
		writer:     make(chan struct{}, 1),
		identities: identities{used: map[string]uint64{}},
		revision:   firstRevision,
		tables:     map[schema.GroupResource]*table{},
	}
	for _, k := range catalog.Kinds {
		t := r.ensureTable(k.Storage.GroupResource())
		t.views = append(t.views, k)
	}
	return r, nil
}

func (r *Registry) ensureTable(resource schema.GroupResource) *table {
	if r.tables[resource] == nil {
		r.tables[resource] = &table{records: map[types.NamespacedName]*record{}, compacted: r.revision, watches: map[*Watch]struct{}{}}
	}
	return r.tables[resource]
}

// Exclusively calls write when no other writer is at work, unless ctx ends first.
func (r *Registry) Exclusively(ctx context.Context, write func()) error {
	select {
	case r.writer <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-r.writer }()
	write()
	return nil
}

// Catalog returns the built-in kinds.
func (r *Registry) Catalog() *kinds.Catalog { return r.catalog }

// Kinds returns the served kinds that match, by group, resource and version.
func (r *Registry) Kinds(matches func(*kinds.Kind) bool) []*kinds.Kind {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var served []*kinds.Kind
	for _, t := range r.tables {
		served = append(served, t.views...)
	}
	served = slices.DeleteFunc(served, func(k *kinds.Kind) bool { return k.Is(kinds.Unserved) || !matches(k) })
	slices.SortFunc(served, compareKinds)
	return served
}

func compareKinds(a, b *kinds.Kind) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Plural, b.Plural), cmp.Compare(a.Version, b.Version))
}

// Find returns the served kind that matches, or nil.
func (r *Registry) Find(matches func(*kinds.Kind) bool) *kinds.Kind {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, t := range r.tables {
		for _, k := range t.views {
			if matches(k) && !k.Is(kinds.Unserved) {
				return k
			}
		}
	}
	return nil
}

// Builtin returns the built-in kind that is stored as resource, or nil.
func (r *Registry) Builtin(group, resource string) *kinds.Kind {
	for _, k := range r.catalog.Kinds {
		if k.Group == group && k.Plural == resource {
			return k
		}
	}
	return nil
}

// ListOf returns the objects of a built-in kind whose type is T, by namespace and name.
func ListOf[T kinds.Object](r *Registry, k *kinds.Kind) []T {
	r.mu.RLock()
	defer r.mu.RUnlock()
	records := r.tables[k.Storage.GroupResource()].records
	objects := make([]T, 0, len(records))
	for _, rec := range records {
		objects = append(objects, rec.object.(T))
	}
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}

// An Entry is a stored object, with the Kind of its storage version.
type Entry struct {
	Kind   *kinds.Kind
	Object kinds.Object
}

// All returns every object, by group, resource, namespace and name.
func (r *Registry) All() []Entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var all []Entry
	for _, t := range r.tables {
		for _, k := range t.views {
			if k.GroupVersion() == k.Storage.GroupVersion() {
				for rec := range maps.Values(t.records) {
					all = append(all, Entry{k, rec.object})
				}
			}
		}
	}
	slices.SortFunc(all, func(a, b Entry) int {
		if a.Kind != b.Kind {
			return compareKinds(a.Kind, b.Kind)
		}
		return cmp.Compare(position(KeyOf(a.Object)), position(KeyOf(b.Object)))
	})
	return all
}

// KeyOf returns obj's namespace and name.
func KeyOf(obj kinds.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// position orders objects as their keys in etcd do.
func position(key types.NamespacedName) string { return key.Namespace + "/" + key.Name }

// Stored returns an object as it is stored, or nil.
func (r *Registry) Stored(k *kinds.Kind, key types.NamespacedName) kinds.Object {
	if rec := r.record(k, key); rec != nil {
		return rec.object
	}
	return nil
}

func (r *Registry) record(k *kinds.Kind, key types.NamespacedName) *record {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.tables[k.Storage.GroupResource()].records[key]
}
