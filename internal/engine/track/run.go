package track

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/cache"
)

// A Run records one pass. A nil Run, or one that has ended, records nothing.
type Run struct {
	tracker *Tracker
	state   *keyState

	uses      map[watchID]*use
	gets      map[object]*dependency
	lists     []*dependency
	recovered []sourceID // since the pass began

	// End judges the changes that were set aside against what the pass saw and wrote.
	seen       map[storeRead]uint64
	writes     map[version]cache.Written
	deleted    []types.UID
	aside      []asideChange
	firstLists map[storeRead]struct{} // those with a change in aside
	overflowed bool
	asideBytes int // of the versions that those changes replaced
	asideSelf  int // how many are to the key's own object
}

var _ cache.Tracker = (*Run)(nil)

// A use is a pass's need of one kind in one namespace.
type use struct {
	watch  *watch // nil while the pass has read only its own object, which its controller watches
	failed int    // reads that have not succeeded, or not yet
}

type object struct {
	sourceID
	key types.NamespacedName
}

// Begin starts a pass for key, forgetting what the last one read. The last one's
// watches stay held until End, so that none stops before this pass gets to its read.
func (t *Tracker) Begin(key types.NamespacedName) *Run {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.keys[key]
	if s == nil {
		s = &keyState{key: key}
		t.keys[key] = s
	}
	s.dropReads()
	s.run = &Run{tracker: t, state: s, uses: map[watchID]*use{}, gets: map[object]*dependency{}, seen: map[storeRead]uint64{}}
	t.running[s.run] = struct{}{}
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
		if uid != r.state.uid {
			r.tracker.release(r.state.kept)
			r.state.kept = nil
		}
		delete(r.tracker.owners, r.state.uid)
		r.state.uid = uid
		if uid != "" {
			r.tracker.owners[uid] = r.state
		}
	})
}

// Keep holds the watch of kind in namespace for as long as the key has its present UID.
// It is for children that later passes may not read.
func (r *Run) Keep(c *cache.Cache, kind schema.GroupVersionKind, namespace string) {
	r.record(func() {
		id, s := watchID{sourceID{c, kind}, namespace}, r.state
		if !slices.ContainsFunc(s.kept, func(w *watch) bool { return id == watchID{w.source.id, w.namespace} }) {
			s.kept = append(s.kept, r.tracker.hold(id))
		}
	})
}

// Dependents returns the keys of the run's controller.
func (r *Run) Dependents() cache.Dependents {
	if r == nil {
		return nil
	}
	return r.tracker
}

// Depend makes the key depend on what a read asks for, whether or not it is there.
func (r *Run) Depend(d cache.Dependency) cache.Receipt {
	pending := &receipt{run: r}
	r.record(func() {
		id := watchID{sourceID{d.Cache, d.Kind}, d.Namespace()}
		pending.use = r.useOf(id)
		pending.use.failed++
		if !d.Self {
			r.hold(id, pending.use)
		}
		pending.read = r.addRead(d, pending.use)
	})
	return pending
}

func (r *Run) useOf(id watchID) *use {
	u := r.uses[id]
	if u == nil {
		u = &use{}
		r.uses[id] = u
	}
	return u
}

func (r *Run) hold(id watchID, u *use) {
	if u.watch == nil {
		u.watch = r.tracker.hold(id)
	}
}

func (r *Run) addRead(d cache.Dependency, u *use) *dependency {
	if d.Query != nil {
		read := u.watch.source.reads.addList(r.state, *d.Query)
		read.metadata, read.views, r.lists = d.Metadata, viewsOf(d), append(r.lists, read)
		return read
	}
	obj := object{sourceID{d.Cache, d.Kind}, d.Key}
	read := r.gets[obj]
	switch {
	case read != nil:
		read.widen(d)
		return read
	case d.Self: // Observe reports each change to it as Self, so it needs no place in the index
		read = &dependency{}
	default:
		read = u.watch.source.reads.addGet(r.state, d.Key)
	}
	read.metadata, read.views, r.gets[obj] = d.Metadata, viewsOf(d), read
	return read
}

type receipt struct {
	run  *Run
	use  *use
	read *dependency
}

// Saw records how far the read got. Of several reads of one object the oldest
// counts, since the pass may have acted on any of them.
func (p *receipt) Saw(positions ...cache.Position) {
	p.run.record(func() {
		p.use.failed--
		for _, at := range positions {
			read := storeRead{p.read, at.Store}
			if earlier, ok := p.run.seen[read]; !ok || at.Seq < earlier {
				p.run.seen[read] = at.Seq
			}
		}
	})
}

// Unreadable notes that the pass needed kind and could not have it. The kind is
// then watched, and the key wakes when it recovers.
func (r *Run) Unreadable(c *cache.Cache, kind schema.GroupVersionKind) {
	r.record(func() { r.useOf(watchID{sourceID: sourceID{c, kind}}).failed++ })
}

// Wrote notes a write, so that its echo does not wake the key.
func (r *Run) Wrote(w cache.Written) {
	r.record(func() {
		if r.writes == nil {
			r.writes = map[version]cache.Written{}
		}
		v := version{w.UID, w.ResourceVersion}
		if _, repeated := r.writes[v]; !repeated { // a write that changes nothing returns the same version
			r.writes[v] = w
		}
	})
}

// Deleted notes that the pass has deleted an object, so that its going during the pass does not wake the key.
func (r *Run) Deleted(uid types.UID) {
	r.record(func() { r.deleted = append(r.deleted, uid) })
}

// LostChildren counts the children deleted or released since the owner was last
// confirmed. The owner may have been deleted too, with its event still to come.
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

// End finishes the pass, and returns what happened during it that it did not see.
func (r *Run) End() (wakes []Wake) {
	r.record(func() {
		t, s := r.tracker, r.state
		watches := make([]*watch, 0, len(r.uses))
		for id, u := range r.uses {
			if u.failed > 0 {
				r.hold(id, u)
				u.watch.source.waiting[s] = struct{}{}
				if slices.Contains(r.recovered, id.sourceID) { // perhaps after the read failed
					wakes = append(wakes, recovery(s.key, id.sourceID))
				}
			}
			if u.watch != nil {
				watches = append(watches, u.watch)
			}
		}
		wakes = append(wakes, r.missedChanges()...)

		t.release(s.watches)
		s.watches, s.run = watches, nil
		delete(t.running, r)
		if len(s.watches) == 0 && s.uid == "" {
			t.forget(s)
		}
	})
	return wakes
}
