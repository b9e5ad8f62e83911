// Package track remembers what each key's last pass read, and says which keys a
// change wakes.
//
// A store reports a change before any reader can see it. So a change that
// arrives between passes is always news, and one that arrives during a pass is
// set aside and judged when the pass ends, against what the pass saw by then.
package track

import (
	"iter"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
)

// A Link is why a change concerns a key.
type Link uint8

const (
	// Self is a change to the key's own object.
	Self Link = 1 << iota
	// Child is a change to an object that names it as an owner.
	Child
	// Read is a change to something that its last pass read.
	Read
)

// A Wake says that Key should run, and why.
type Wake struct {
	Key    types.NamespacedName
	Link   Link
	Change cache.Change // without entries if a kind became readable, or too much changed to say
}

// A Tracker serves one controller. It is safe for concurrent use.
type Tracker struct {
	mu         sync.Mutex
	keys       map[types.NamespacedName]*keyState
	owners     map[types.UID]*keyState
	reads      index
	unreadable map[source]map[*keyState]struct{}
	recoveries uint64
}

// A source is a kind in one cluster.
type source struct {
	cache *cache.Cache
	kind  schema.GroupVersionKind
}

type keyState struct {
	key   types.NamespacedName
	uid   types.UID
	reads []*dependency
	run   *Run // nil between passes

	lost, confirmed int // see Run.LostChildren
}

// New returns a tracker that knows no keys.
func New() *Tracker {
	return &Tracker{
		keys:       map[types.NamespacedName]*keyState{},
		owners:     map[types.UID]*keyState{},
		reads:      newIndex(),
		unreadable: map[source]map[*keyState]struct{}{},
	}
}

// Observe returns the idle keys that c wakes, a key perhaps more than once.
// links says whether c's kind is the controller's own (Self), one that it owns
// (Child), both or neither.
func (t *Tracker) Observe(c cache.Change, links Link) []Wake {
	t.mu.Lock()
	defer t.mu.Unlock()
	var wakes []Wake
	notify := func(key types.NamespacedName, s *keyState, link Link, read *dependency) {
		if s != nil && s.run != nil {
			s.run.setAside(c, link, read)
		} else {
			wakes = append(wakes, Wake{Key: key, Link: link, Change: c})
		}
	}
	if links&Self != 0 {
		key := c.Entry().Key()
		notify(key, t.keys[key], Self, nil)
	}
	if c.Initial { // no read of the kind can have succeeded yet
		return wakes
	}
	if links&Child != 0 {
		for uid, kept := range owners(c.Change) {
			if s := t.owners[uid]; s != nil {
				if !kept {
					s.lost++
				}
				notify(s.key, s, Child, nil)
			}
		}
	}
	t.reads.match(c, func(d *dependency) { notify(d.state.key, d.state, Read, d) })
	return wakes
}

// Recovered returns the idle keys whose last pass failed to read kind.
func (t *Tracker) Recovered(c *cache.Cache, kind schema.GroupVersionKind) []Wake {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recoveries++
	var wakes []Wake
	for s := range t.unreadable[source{c, kind}] {
		wakes = append(wakes, Wake{Key: s.key, Link: Read, Change: cache.Change{Cache: c, Kind: kind}})
	}
	delete(t.unreadable, source{c, kind})
	return wakes
}

// Forget drops all that is known of an idle key.
func (t *Tracker) Forget(key types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.keys[key]; s != nil {
		t.forget(s)
	}
}

func (t *Tracker) forget(s *keyState) {
	t.dropReads(s)
	delete(t.owners, s.uid)
	delete(t.keys, s.key)
}

func (t *Tracker) dropReads(s *keyState) {
	for _, d := range s.reads {
		t.reads.remove(d)
	}
	s.reads = nil
	for _, waiting := range t.unreadable {
		delete(waiting, s)
	}
}

// owners yields each owner named before or after c, and whether it still has a
// child that is not being deleted.
func owners(c store.Change) iter.Seq2[types.UID, bool] {
	return func(yield func(types.UID, bool) bool) {
		var before, after []types.UID
		if c.Old != nil {
			before = c.Old.Owners()
		}
		if c.New != nil {
			after = c.New.Owners()
		}
		for _, uid := range after {
			if !yield(uid, !c.New.Terminating()) {
				return
			}
		}
		for _, uid := range before {
			if !slices.Contains(after, uid) && !yield(uid, false) {
				return
			}
		}
	}
}
