package cache

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/store"
)

// A Change is a store's change, with where it happened.
type Change struct {
	store.Change
	Cache *Cache // says which cluster
	Kind  schema.GroupVersionKind
	Store *store.Store
}

// Entry returns the newest version that the change involves.
func (c Change) Entry() *store.Entry {
	if c.New != nil {
		return c.New
	}
	return c.Old
}

// A Tracker records what one pass reads and writes.
type Tracker interface {
	// Get reads key from s, and depends on it whether or not it is there.
	Get(s *store.Store, key types.NamespacedName) *store.Entry
	// GetSelf reads the pass's own object from s.
	GetSelf(s *store.Store) *store.Entry
	// List depends on the result of q in s. It calls read, which returns the
	// sequence number of the store when it began to read.
	List(s *store.Store, q store.Query, read func() uint64)
	// Unreadable notes a failed read.
	Unreadable(c *Cache, kind schema.GroupVersionKind)
	// Wrote notes a write whose reply the pass saw.
	Wrote(Written)
}

// Written identifies the version of an object that a write returned.
type Written struct {
	UID             types.UID
	ResourceVersion string // of the reply
	Created         bool
	Precondition    string // the resourceVersion that the server checked, if any
}

// untracked is the Tracker of a read that no pass depends on.
type untracked struct{}

func (untracked) Get(s *store.Store, key types.NamespacedName) *store.Entry {
	e, _ := s.Get(key)
	return e
}
func (untracked) GetSelf(*store.Store) *store.Entry                      { return nil }
func (untracked) List(_ *store.Store, _ store.Query, read func() uint64) { read() }
func (untracked) Unreadable(*Cache, schema.GroupVersionKind)             {}
func (untracked) Wrote(Written)                                          {}

func (r Read) tracker() Tracker {
	if r.Tracker == nil {
		return untracked{}
	}
	return r.Tracker
}
