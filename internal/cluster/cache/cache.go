// Package cache keeps one watch and store per kind, and makes reads see writes.
//
// Every write goes through Write, which puts the reply in the store at once.
// Where a reply does not say what became of an object, its key is put in doubt,
// and the next read that could see it asks the server first.
package cache

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// A Scope is which objects of a kind are held, and in what form.
type Scope struct {
	Namespaces []string        // sorted; none means all
	Labels     labels.Selector // nil means all
	Fields     fields.Selector // nil means all
	JSON       bool            // never ask for protobuf
	OnDemand   bool            // watch metadata, and fetch a body when it is read
}

// HasSelector reports whether an object in a cached namespace can be left out.
func (s Scope) HasSelector() bool { return s.Labels != nil || s.Fields != nil }

// String says how the scope narrows a kind, or returns "".
func (s Scope) String() string {
	var parts []string
	if len(s.Namespaces) > 0 {
		parts = append(parts, "namespaces "+strings.Join(s.Namespaces, ", "))
	}
	if s.Labels != nil {
		parts = append(parts, "labels "+s.Labels.String())
	}
	if s.Fields != nil {
		parts = append(parts, "fields "+s.Fields.String())
	}
	if s.OnDemand {
		parts = append(parts, "bodies on demand")
	}
	return strings.Join(parts, "; ")
}

// Config is what a Cache needs.
type Config struct {
	Client *wire.Client
	Scheme *runtime.Scheme
	Log    *slog.Logger
	Hot    *store.HotSet
	Scope  func(schema.GroupKind) Scope
	// OwnerLabel names a label whose value counts as one more owner UID.
	OwnerLabel string
	// Observe is called for each change under its store's lock; see store.Config.
	Observe func(Change)
	// Failed is called after each failed attempt to list or watch a kind.
	Failed func(schema.GroupVersionKind)
	// Recovered is called when a kind that failed can be read again.
	Recovered func(schema.GroupVersionKind)
}

// A Cache is safe for concurrent use. Outside Start and Stop its reads are live.
type Cache struct {
	Config

	indexing sync.Mutex // held for the whole of AddIndex

	mu      sync.RWMutex
	ctx     context.Context // nil unless running
	cancel  context.CancelFunc
	kinds   map[schema.GroupKind][]*kind // one per version
	indexes map[schema.GroupVersionKind]map[string]*index
	watches sync.WaitGroup
}

// New returns a cache that has not started.
func New(cfg Config) *Cache {
	return &Cache{Config: cfg, kinds: map[schema.GroupKind][]*kind{}, indexes: map[schema.GroupVersionKind]map[string]*index{}}
}

// Start lets reads start watches.
func (c *Cache) Start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ctx, c.cancel = context.WithCancel(context.Background())
}

// Stop ends every watch and waits for it.
func (c *Cache) Stop() {
	c.mu.Lock()
	c.cancel()
	c.ctx, c.kinds = nil, nil
	c.mu.Unlock()
	c.watches.Wait()
}

// Watch keeps gvk watched until release is called.
func (c *Cache) Watch(gvk schema.GroupVersionKind) (release func()) {
	c.watch(gvk)
	return func() {}
}

// Covers reports whether gvk is watched, with no selector, in namespace. The
// empty namespace asks whether none is left out. It starts nothing.
func (c *Cache) Covers(gvk schema.GroupVersionKind, namespace string) bool {
	k := c.existing(gvk)
	if k == nil || k.scope.HasSelector() {
		return false
	}
	return len(k.scope.Namespaces) == 0 || slices.Contains(k.scope.Namespaces, namespace) ||
		slices.ContainsFunc(k.covering(""), func(p *partition) bool { return !p.Resource.Namespaced })
}

// Watching reports whether gvk has a watch.
func (c *Cache) Watching(gvk schema.GroupVersionKind) bool { return c.existing(gvk) != nil }

// watch returns nil unless the cache is running.
func (c *Cache) watch(gvk schema.GroupVersionKind) *kind {
	if k := c.existing(gvk); k != nil {
		return k
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if k := c.find(gvk); k != nil || c.ctx == nil {
		return k
	}
	k, ctx := newKind(c, gvk), c.ctx
	c.kinds[gvk.GroupKind()] = append(c.kinds[gvk.GroupKind()], k)
	c.watches.Go(func() { k.run(ctx) })
	return k
}

func (c *Cache) existing(gvk schema.GroupVersionKind) *kind {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.find(gvk)
}

func (c *Cache) find(gvk schema.GroupVersionKind) *kind {
	for _, k := range c.kinds[gvk.GroupKind()] {
		if k.gvk == gvk {
			return k
		}
	}
	return nil
}

// holding returns the partitions, of any version, that could hold an object of gk in namespace.
func (c *Cache) holding(gk schema.GroupKind, namespace string) (parts []*partition) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, k := range c.kinds[gk] {
		parts = append(parts, k.covering(namespace)...)
	}
	return parts
}

// newStore returns an empty store for gvk, with the indexes defined for it.
// The caller holds c.mu.
func (c *Cache) newStore(gvk schema.GroupVersionKind, cfg store.Config) *store.Store {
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
