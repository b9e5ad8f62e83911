package cache

import (
	"k8s.io/apimachinery/pkg/runtime"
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

	partition *partition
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
	// Depend is called before anything in a read can fail or wait. The read
	// counts as failed unless it goes on to call Saw.
	Depend(Dependency) Receipt
	// Unreadable notes that the pass needed kind, other than for a tracked read, and could not have it.
	Unreadable(c *Cache, kind schema.GroupVersionKind)
	// Wrote notes a write whose reply the pass saw.
	Wrote(Written)
	// Dependents returns the same for every pass of a controller.
	Dependents() Dependents
}

// Dependents are keys with what their last passes read.
type Dependents interface {
	// Need reports whether some key depends on more of c.New than its metadata.
	Need(c Change) bool
}

// A Dependency is what one read asks for, whichever stores may come to hold it.
type Dependency struct {
	Cache *Cache
	Kind  schema.GroupVersionKind
	Key   types.NamespacedName // of a Get
	Query *store.Query         // of a list; nil for a Get
	Self  bool                 // Key is the pass's own object
	// Metadata says that the read returns nothing else, so that a change of status is no news to it.
	Metadata bool
	View     *View // if set, an update that leaves it the same is no news either
}

// A View is the part of each object that a read depends on. Of is the user's code.
type View struct {
	Like runtime.Object // a nil pointer of the Go type that Of takes
	Of   func(runtime.Object) any
}

// Namespace returns the namespace that d is confined to, or "".
func (d Dependency) Namespace() string {
	if d.Query != nil {
		return d.Query.Namespace
	}
	return d.Key.Namespace
}

// A Receipt takes the result of the read that a Dependency stands for.
type Receipt interface {
	// Saw says that the read shows every change up to these positions. It is called at most once.
	Saw(...Position)
}

// A Position is the sequence number of a change in a store.
type Position struct {
	Store *store.Store
	Seq   uint64
}

// Written identifies the version of an object that a write returned.
type Written struct {
	UID             types.UID
	ResourceVersion string // of the reply
	Created         bool
	Precondition    string // the resourceVersion that the server checked, if any
}
