package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/reflector"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

var errLeft = errors.New("its namespace no longer matches the selector")

// A Departure is the end of one kind's watch in a namespace. Its objects have not been deleted.
type Departure struct {
	Cache     *Cache
	Kind      schema.GroupVersionKind
	Namespace string
	Keys      []types.NamespacedName
}

// A selection is the namespaces that match Config.NamespaceSelector.
//
// No kind that follows it starts before its first list. So an empty selection
// means that none matches, and never that the answer is still to come.
type selection struct {
	health   health
	names    atomic.Pointer[[]string] // sorted; nil before the first list. It changes under Cache.mu.
	changing bool                     // Cache.mu guards it; partitions that start meanwhile have joined
}

// Scope returns which objects of a kind are held at present.
func (c *Cache) Scope(gk schema.GroupKind) Scope { return c.selection.fill(c.Config.Scope(gk)) }

func (k *kind) present() Scope { return k.cache.selection.fill(k.scope) }

func (s *selection) fill(scope Scope) Scope {
	if names := s.names.Load(); scope.Selected && names != nil {
		scope.Namespaces = *names
	}
	return scope
}

// await returns nil once the first list has ended, and an error if that fails.
func (s *selection) await(ctx context.Context) error {
	for s.names.Load() == nil {
		changed, err := s.health.readable()
		if err != nil && !errors.Is(err, errFirstList) {
			return fmt.Errorf("listing the selected namespaces: %w", err)
		}
		if err == nil {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("waiting for the list of the selected namespaces: %w", context.Cause(ctx))
		}
	}
	return nil
}

func (c *Cache) selectedNamespaces() wire.Selection {
	return wire.Selection{Labels: c.NamespaceSelector.String(), Format: wire.Format{Protobuf: true, MetadataOnly: true}}
}

// followNamespaces keeps the selection up to date until ctx ends. It has a store of
// its own, since a reader of Namespaces is to see those that do not match too.
func (c *Cache) followNamespaces(ctx context.Context) {
	kind, changed := corev1.SchemeGroupVersion.WithKind("Namespace"), make(chan struct{}, 1)
	var deleted sync.Map // the names of namespaces that went while they were terminating
	matching := store.New(store.Config{Kind: kind, Observe: func(change store.Change) {
		if change.New == nil && change.Old.Terminating() {
			deleted.Store(change.Old.Key().Name, nil)
		}
		select {
		case changed <- struct{}{}:
		default:
		}
	}})
	var applying sync.Mutex
	apply := func() {
		applying.Lock()
		defer applying.Unlock()
		entries, _, _ := matching.List(store.Query{}) // only an index can fail
		names := make([]string, len(entries))
		for i, e := range entries {
			names[i] = e.Key().Name
		}
		c.setNamespaces(names, func(name string) bool { _, ok := deleted.LoadAndDelete(name); return ok })
	}
	selection := c.selectedNamespaces()
	watch := reflector.New(reflector.Config{
		Client: c.Client, Store: matching, Log: c.Log, Kind: kind, Labels: selection.Labels, Format: selection.Format,
		Health: func(err error) {
			if err == nil {
				apply()
			}
			c.selection.health.set(err)
		},
	})
	c.watches.Go(func() { watch.Run(ctx) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			if c.selection.names.Load() != nil {
				apply()
			}
		}
	}
}

// setNamespaces starts and stops the watches of all kinds at one moment.
func (c *Cache) setNamespaces(names []string, wasDeleted func(string) bool) {
	var left []*partition
	c.mu.Lock()
	before := c.selection.names.Swap(&names)
	if before == nil || slices.Equal(*before, names) {
		c.mu.Unlock()
		return
	}
	c.selection.changing = true
	for _, k := range c.allKindsLocked() {
		if !k.scope.Selected || k.clusterScoped() {
			continue
		}
		scope := k.present()
		for namespace, p := range k.partitions {
			if !scope.Includes(namespace) {
				delete(k.partitions, namespace)
				left = append(left, p)
			}
		}
		k.syncPartitionsLocked("")
	}
	c.selection.changing = false
	c.mu.Unlock()

	gone := map[string]bool{}
	for _, name := range *before {
		if _, stays := slices.BinarySearch(names, name); !stays {
			gone[name] = wasDeleted(name)
		}
	}
	for _, p := range left {
		if gone[p.Namespace] { // its own watch may have yet to report the last deletions
			p.store.BeginList().Commit("")
		}
		// The store keeps its objects, since a read that is under way must not find them missing.
		p.cancel(errLeft)
		d := Departure{Cache: c, Kind: p.kind.gvk, Namespace: p.Namespace}
		for e := range p.entries(store.Query{}) {
			d.Keys = append(d.Keys, e.Key())
		}
		c.Left(d)
	}
}

// namespacesToList returns where a live list of resource that names no namespace looks, with "" for everywhere.
func (c *Cache) namespacesToList(ctx context.Context, resource wire.Resource) (names []string, err error) {
	scope := c.Scope(resource.Kind.GroupKind())
	switch {
	case !resource.Namespaced || scope.IncludesAll():
		return []string{""}, nil
	case !scope.Selected || c.selection.names.Load() != nil:
		return scope.Namespaces, nil
	}
	selection := c.selectedNamespaces()
	if selection.Resource, err = c.Client.Resolve(ctx, corev1.SchemeGroupVersion.WithKind("Namespace")); err != nil {
		return nil, err
	}
	_, err = c.Client.List(ctx, selection, func(obj wire.Object) error {
		meta, err := obj.Meta()
		names = append(names, meta.Name)
		return err
	})
	return names, err
}
