// Package cache holds the watches and stores of one cluster, and makes reads see writes.
//
// A kind is watched while something holds it or reads it, and for a short time
// after. It has one partition, a watch with its store, for each namespace in use,
// or a single one if its scope is the whole cluster.
//
// Every write goes through Write, which puts the reply in the store at once.
// Where a reply does not say what became of an object, its key is put in doubt,
// and the next read that could see it asks the server first.
package cache

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// Config is what a Cache needs.
type Config struct {
	Name   string // of the cluster, for people; empty for the operator's own
	Client *wire.Client
	Scheme *runtime.Scheme
	Log    *slog.Logger
	Hot    *store.HotSet
	// Scope says which objects of a kind to hold. It must not call the Cache.
	Scope func(schema.GroupKind) Scope
	// NamespaceSelector, if set, chooses the namespaces of each Scope that is Selected.
	NamespaceSelector labels.Selector
	// Left is called for each watched kind when a namespace stops matching that selector.
	Left func(Departure)
	// OwnerLabel names a label whose value counts as one more owner UID.
	OwnerLabel string
	// Observe is called for each change under its store's lock; see store.Config.
	Observe func(Change)
	// Failed is called after each failed attempt to list or watch a kind.
	Failed func(schema.GroupVersionKind)
	// Recovered is called when a reason for reads of a kind to fail or wait has
	// gone: a first list or a catch-up has ended, a refused watch works again,
	// or a refused watch has stopped because nothing needs it.
	Recovered func(schema.GroupVersionKind)
	// Redefined, if set, is called when a kind has got another plural or scope, so that any earlier read may be void.
	Redefined func(schema.GroupVersionKind)
}

// A Cache is safe for concurrent use. Outside Start and Stop its reads are live.
type Cache struct {
	Config

	indexing  sync.Mutex // held for the whole of AddIndex
	watches   sync.WaitGroup
	selection selection

	dependents   sync.Map // the Dependents of each Tracker that has read
	unstructured sync.Map // the kinds with protobuf that users read as unstructured

	// mu also guards each kind's holds and partitions. A tracker takes it under
	// its own lock, and a store calls the tracker under the store's. So nothing
	// may call a tracker, or a store that is in use, while it holds mu.
	mu      sync.Mutex
	ctx     context.Context // nil unless running
	cancel  context.CancelFunc
	kinds   map[schema.GroupKind][]*kind // one for each watched version
	indexes map[schema.GroupVersionKind]map[string]*index
}

// New returns a cache that has not started.
func New(cfg Config) *Cache {
	return &Cache{Config: cfg, kinds: map[schema.GroupKind][]*kind{}, indexes: map[schema.GroupVersionKind]map[string]*index{}}
}

// Start lets reads and holds start watches.
func (c *Cache) Start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ctx, c.cancel = context.WithCancel(context.Background())
	if ctx := c.ctx; c.NamespaceSelector != nil {
		c.watches.Go(func() { c.followNamespaces(ctx) })
	}
}

// Stop ends every watch, held or not, and waits for it. A read that waits for a store fails,
// never as a NotFound, and any other that is under way can finish.
func (c *Cache) Stop() {
	c.mu.Lock()
	if c.cancel != nil {
		c.cancel()
	}
	for _, k := range c.allKindsLocked() {
		k.stopTimersLocked()
	}
	c.ctx = nil
	clear(c.kinds)
	c.mu.Unlock()
	c.watches.Wait()
}

// Watching reports whether gvk has a watch.
func (c *Cache) Watching(gvk schema.GroupVersionKind) bool { return c.existing(gvk) != nil }

func (c *Cache) existing(gvk schema.GroupVersionKind) *kind {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.findLocked(gvk)
}

func (c *Cache) findLocked(gvk schema.GroupVersionKind) *kind {
	for _, k := range c.kinds[gvk.GroupKind()] {
		if k.gvk == gvk {
			return k
		}
	}
	return nil
}

func (c *Cache) removeLocked(k *kind) {
	gk := k.gvk.GroupKind()
	c.kinds[gk] = slices.DeleteFunc(c.kinds[gk], func(other *kind) bool { return other == k })
	if len(c.kinds[gk]) == 0 {
		delete(c.kinds, gk)
	}
}

func (c *Cache) allKindsLocked() (kinds []*kind) {
	for _, versions := range c.kinds {
		kinds = append(kinds, versions...)
	}
	return kinds
}

// holding returns the partitions, of any version, that could hold an object of gk in namespace.
func (c *Cache) holding(gk schema.GroupKind, namespace string) (parts []*partition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range c.kinds[gk] {
		parts = append(parts, k.holdingLocked(namespace)...)
	}
	return parts
}

// newStoreLocked returns an empty store for gvk, with the indexes defined for it.
func (c *Cache) newStoreLocked(gvk schema.GroupVersionKind, cfg store.Config) *store.Store {
	cfg.Kind, cfg.OwnerLabel = gvk, c.OwnerLabel
	if prototype := c.prototype(gvk); prototype != nil {
		cfg.New = prototype.DeepCopyObject
	}
	s := store.New(cfg)
	for name, i := range c.indexes[gvk] {
		_ = s.AddIndex(name, i.values) // fails only for a name that is taken
	}
	return s
}
