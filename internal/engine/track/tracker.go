// Package track remembers what each key's last pass read, keeps those kinds
// watched, and says which keys a change wakes.
//
// No wake-up is lost, because of three rules:
//
//   - A read registers its dependency before it looks at a store, and a store
//     reports a change before any reader can see it. So a change is either in
//     what the read returns, or is reported while the dependency is in place.
//   - A change reported between passes wakes the key. One reported during a pass
//     is set aside, and wakes the key at the end unless the pass provably saw it.
//   - A key holds the watch of each kind that it depends on, from its read until
//     the end of its next pass. So there is always a store to report the change.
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
	// Filtered says that a filter looks at the changes to a key's own object. It is set before the first pass.
	Filtered bool

	// mu is taken under a store's lock, so nothing may take one of those while it holds mu.
	mu      sync.Mutex
	keys    map[types.NamespacedName]*keyState
	owners  map[types.UID]*keyState
	sources map[sourceID]*source
	running map[*Run]struct{}
}

type keyState struct {
	key     types.NamespacedName
	uid     types.UID
	reads   []*dependency
	watches []*watch // of the last pass that ended
	kept    []*watch // see Run.Keep
	run     *Run     // nil between passes

	lost, confirmed int // see Run.LostChildren
}

// New returns a tracker that knows no keys.
func New() *Tracker {
	return &Tracker{
		keys:    map[types.NamespacedName]*keyState{},
		owners:  map[types.UID]*keyState{},
		sources: map[sourceID]*source{},
		running: map[*Run]struct{}{},
	}
}

// Observe returns the idle keys that c wakes, a key perhaps more than once, and the keys
// that it may wake. links says whether c's kind is the controller's own (Self), one that it
// owns (Child), both or neither.
func (t *Tracker) Observe(c cache.Change, links Link) (wakes []Wake, candidates []Candidate) {
	t.mu.Lock()
	defer t.mu.Unlock()
	notify := func(key types.NamespacedName, s *keyState, link Link, read *dependency) {
		if s != nil && s.run != nil {
			s.run.setAside(asideChange{c, link, read})
		} else {
			wakes = append(wakes, Wake{Key: key, Link: link, Change: c})
		}
	}
	if links&Self != 0 {
		key := c.Entry().Key()
		notify(key, t.keys[key], Self, nil)
	}
	// A child in a first list is no news: no pass can have read that store yet.
	if links&Child != 0 && !c.Initial {
		for uid, kept := range owners(c.Change) {
			if s := t.owners[uid]; s != nil {
				if !kept {
					s.lost++
				}
				notify(s.key, s, Child, nil)
			}
		}
	}
	if src := t.sources[sourceID{c.Cache, c.Kind}]; src != nil {
		var compared, onlyStatus bool
		src.reads.match(c, func(d *dependency) {
			if d.metadata && d.keepsItsObjects(c) {
				if !compared {
					compared, onlyStatus = true, c.Store.OnlyStatus(c.Change)
				}
				if onlyStatus {
					return
				}
			}
			if d.views != nil && d.keepsItsObjects(c) {
				candidates = append(candidates, Candidate{d.views, d.state, d.state.run, d})
				return
			}
			// A failed read would fail again until the first list ends, and Recovered reports that.
			if !c.Initial || !src.isAwaitedBy(d.state) {
				notify(d.state.key, d.state, Read, d)
			}
		})
	}
	return wakes, candidates
}

// Need reports whether some key depends on more of c.New than its metadata.
func (t *Tracker) Need(c cache.Change) (needed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if src := t.sources[sourceID{c.Cache, c.Kind}]; src != nil {
		src.reads.match(c, func(d *dependency) { needed = needed || !d.metadata })
	}
	return needed
}

// Recovered returns the idle keys whose last pass failed to read kind in c.
func (t *Tracker) Recovered(c *cache.Cache, kind schema.GroupVersionKind) []Wake {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := sourceID{c, kind}
	for r := range t.running {
		if !slices.Contains(r.recovered, id) {
			r.recovered = append(r.recovered, id)
		}
	}
	src := t.sources[id]
	if src == nil {
		return nil
	}
	var wakes []Wake
	for s := range src.waiting {
		wakes = append(wakes, recovery(s.key, id))
	}
	clear(src.waiting)
	return wakes
}

// Redefined returns the idle keys that depend on kind in c, and makes each pass under way run again.
func (t *Tracker) Redefined(c *cache.Cache, kind schema.GroupVersionKind) (wakes []Wake) {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := sourceID{c, kind}
	for _, s := range t.keys {
		if s.run != nil {
			s.run.overflowed = true
		} else if slices.ContainsFunc(s.watches, func(w *watch) bool { return w.source.id == id }) {
			wakes = append(wakes, recovery(s.key, id))
		}
	}
	return wakes
}

// Readers returns the keys whose last or present pass read kind in namespace, or in all namespaces.
func (t *Tracker) Readers(c *cache.Cache, kind schema.GroupVersionKind, namespace string) (keys []types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	src := t.sources[sourceID{c, kind}]
	if src == nil || src.watches[namespace] == nil && src.watches[""] == nil {
		return nil
	}
	covers := func(w *watch) bool {
		return w != nil && w.source == src && (w.namespace == namespace || w.namespace == "")
	}
	for key, s := range t.keys {
		reads := slices.ContainsFunc(s.watches, covers)
		if s.run != nil {
			for _, u := range s.run.uses {
				reads = reads || covers(u.watch)
			}
		}
		if reads {
			keys = append(keys, key)
		}
	}
	return keys
}

func recovery(key types.NamespacedName, id sourceID) Wake {
	return Wake{Key: key, Link: Read, Change: cache.Change{Cache: id.cache, Kind: id.kind}}
}

// Knows reports whether uid is that of a key's object.
func (t *Tracker) Knows(uid types.UID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.owners[uid] != nil
}

// Forget drops all that is known of an idle key, and releases its watches.
func (t *Tracker) Forget(key types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.keys[key]; s != nil {
		t.forget(s)
	}
}

func (t *Tracker) forget(s *keyState) {
	s.dropReads()
	t.release(s.watches)
	t.release(s.kept)
	delete(t.owners, s.uid)
	delete(t.keys, s.key)
}

// dropReads removes the key's dependencies. It keeps the watches.
func (s *keyState) dropReads() {
	for _, d := range s.reads {
		d.remove()
	}
	s.reads = nil
	for _, w := range s.watches {
		delete(w.source.waiting, s)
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
