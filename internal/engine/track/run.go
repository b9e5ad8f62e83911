package track

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
)

// maxSetAside bounds what a stuck pass holds on to. Past it the key simply runs again.
const maxSetAside = 8192

// A Run records one pass. A nil Run, or one that has ended, records nothing.
type Run struct {
	tracker    *Tracker
	state      *keyState
	recoveries uint64

	gets       map[object]*dependency
	lists      []*dependency
	writes     map[version]cache.Written
	unreadable []source
	aside      []asideChange
	overflowed bool
}

type object struct {
	store *store.Store
	key   types.NamespacedName
}

type version struct {
	uid             types.UID
	resourceVersion string
}

type asideChange struct {
	cache.Change
	link Link
	read *dependency // set if link is Read
}

// Begin starts a pass for key, forgetting what the last one read.
func (t *Tracker) Begin(key types.NamespacedName) *Run {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.keys[key]
	if s == nil {
		s = &keyState{key: key}
		t.keys[key] = s
	}
	t.dropReads(s)
	s.run = &Run{tracker: t, state: s, recoveries: t.recoveries, gets: map[object]*dependency{}}
	return s.run
}

// record calls f under the tracker's lock if the run is still under way.
func (r *Run) record(f func()) {
	if r == nil {
		return
	}
	r.tracker.mu.Lock()
	defer r.tracker.mu.Unlock()
	if r.state.run == r {
		f()
	}
}

// SetUID makes changes to the children of uid wake the key. An empty uid stops that.
func (r *Run) SetUID(uid types.UID) {
	r.record(func() {
		delete(r.tracker.owners, r.state.uid)
		r.state.uid = uid
		if uid != "" {
			r.tracker.owners[uid] = r.state
		}
	})
}

// Get reads key from s, and depends on it whether or not it is there.
func (r *Run) Get(s *store.Store, key types.NamespacedName) *store.Entry {
	var d *dependency
	r.record(func() {
		if r.gets[object{s, key}] == nil { // otherwise the older read counts
			d = r.tracker.reads.addGet(r.state, s, key)
			r.gets[object{s, key}] = d
		}
	})
	e, seq := s.Get(key)
	r.saw(d, seq)
	return e
}

// GetSelf reads the key's own object from s. Observe reports each change to it
// as Self, so it needs no place in the index.
func (r *Run) GetSelf(s *store.Store) *store.Entry {
	e, seq := s.Get(r.state.key)
	r.record(func() {
		if self := (object{s, r.state.key}); r.gets[self] == nil {
			r.gets[self] = &dependency{seen: seq}
		}
	})
	return e
}

// List depends on the result of q in s. It calls read, which returns the
// sequence number of the store when it began to read.
func (r *Run) List(s *store.Store, q store.Query, read func() uint64) {
	var d *dependency
	r.record(func() {
		d = r.tracker.reads.addList(r.state, s, q)
		r.lists = append(r.lists, d)
	})
	r.saw(d, read())
}

func (r *Run) saw(d *dependency, seq uint64) {
	if d != nil {
		r.record(func() { d.seen = seq })
	}
}

// Unreadable notes a failed read, so that the key wakes when kind recovers.
func (r *Run) Unreadable(c *cache.Cache, kind schema.GroupVersionKind) {
	r.record(func() { r.unreadable = append(r.unreadable, source{c, kind}) })
}

// Wrote notes a write, so that its echo does not wake the key.
func (r *Run) Wrote(w cache.Written) {
	r.record(func() {
		if r.writes == nil {
			r.writes = map[version]cache.Written{}
		}
		v := version{w.UID, w.ResourceVersion}
		if _, noOp := r.writes[v]; !noOp {
			r.writes[v] = w
		}
	})
}

// LostChildren counts the children deleted or released since the owner was last
// confirmed. They may be the first sign of the owner's own deletion.
func (r *Run) LostChildren() (lost int) {
	r.record(func() { lost = r.state.lost - r.state.confirmed })
	return lost
}

// ConfirmOwner calls check, and if it passes discounts the children lost before it began.
func (r *Run) ConfirmOwner(check func() error) error {
	var lost int
	r.record(func() { lost = r.state.lost })
	err := check()
	if err == nil {
		r.record(func() { r.state.confirmed = max(r.state.confirmed, lost) })
	}
	return err
}

// End finishes the pass and returns the changes during it that it did not see.
func (r *Run) End() (wakes []Wake) {
	r.record(func() {
		t, s := r.tracker, r.state
		for _, c := range r.aside {
			if !r.sawChange(c) {
				wakes = append(wakes, Wake{Key: s.key, Link: c.link, Change: c.Change})
			}
		}
		if r.overflowed || len(r.unreadable) > 0 && r.recoveries != t.recoveries {
			wakes = append(wakes, Wake{Key: s.key, Link: Read})
		}
		for _, kind := range r.unreadable {
			if t.unreadable[kind] == nil {
				t.unreadable[kind] = map[*keyState]struct{}{}
			}
			t.unreadable[kind][s] = struct{}{}
		}
		s.run = nil
		if len(s.reads) == 0 && len(r.unreadable) == 0 && s.uid == "" {
			t.forget(s)
		}
	})
	return wakes
}

func (r *Run) setAside(c cache.Change, link Link, read *dependency) {
	if len(r.aside) == maxSetAside {
		r.overflowed = true
		return
	}
	r.aside = append(r.aside, asideChange{c, link, read})
}

func (r *Run) sawChange(c asideChange) bool {
	if c.read != nil && c.Seq <= c.read.seen {
		return true
	}
	if c.New != nil {
		if w, ok := r.writes[version{c.New.UID(), c.New.ResourceVersion()}]; ok {
			return c.link != Self && c.read == nil || hidesNothing(w, c)
		}
	}
	if c.read != nil {
		return false
	}
	// The pass was not yet reading the object when it changed, but may have since.
	if d := r.gets[object{c.Store, c.Entry().Key()}]; d != nil {
		return c.Seq <= d.seen
	}
	for _, d := range r.lists {
		if d.store == c.Store && c.Seq <= d.seen && d.query.Matches(c.Entry()) {
			return true
		}
	}
	return false
}

// hidesNothing reports whether c is exactly this write, with nobody else's
// change folded into it. A new generation of the key's own object never counts.
func hidesNothing(w cache.Written, c asideChange) bool {
	if c.Old == nil {
		return w.Created
	}
	return w.Precondition == c.Old.ResourceVersion() && (c.link != Self || c.Old.Generation() == c.New.Generation())
}
