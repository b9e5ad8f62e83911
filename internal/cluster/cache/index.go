package cache

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// An IndexFunc returns the values under which an object is indexed.
type IndexFunc func(wire.Object) ([]string, error)

type index struct {
	values IndexFunc
	ready  bool // every store of the kind can be read by it
}

// AddIndex defines an index, unless its name is taken. Either way, once it
// returns, the index of that name covers all that the stores hold.
func (c *Cache) AddIndex(gvk schema.GroupVersionKind, name string, values IndexFunc) (added bool) {
	c.indexing.Lock()
	defer c.indexing.Unlock()
	if c.HasIndex(gvk, name) {
		return false
	}

	// A partition is made and published in one step under c.mu, so it is either
	// among those found here or made with the index.
	i := &index{values: values}
	var existing []*partition
	c.mu.Lock()
	if c.indexes[gvk] == nil {
		c.indexes[gvk] = map[string]*index{}
	}
	c.indexes[gvk][name] = i
	if k := c.findLocked(gvk); k != nil {
		existing = k.coveringLocked("")
	}
	c.mu.Unlock()

	for _, p := range existing {
		_ = p.store.AddIndex(name, values) // fails only for a name that is taken
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	i.ready = true
	return true
}

// HasIndex reports whether gvk can be read by an index of that name.
func (c *Cache) HasIndex(gvk schema.GroupVersionKind, name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := c.indexes[gvk][name]
	return i != nil && i.ready
}
