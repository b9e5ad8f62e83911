package track

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
)

// These bound what a slow pass holds on to.
const (
	// Past maxSetAside changes, the key simply runs again.
	maxSetAside = 8192
	// Past maxAsideBytes, only the outline of a change is kept. That is enough to judge it, but not to explain or filter it.
	maxAsideBytes = 256 << 10
	// So a filter gets to see this many changes whatever their size, or a pass's own could wake it for ever.
	minFiltered = 4
)

// An asideChange is a change that concerned a key while its pass was running.
type asideChange struct {
	cache.Change
	link Link
	read *dependency // set if link is Read
}

// A storeRead is the part of a read that one store answers.
type storeRead struct {
	read  *dependency
	store *store.Store
}

type version struct {
	uid             types.UID
	resourceVersion string
}

func (r *Run) setAside(c asideChange) {
	// A read sees all of a store's first list or none of it, so one change can stand for the rest.
	if c.Initial && c.link == Read {
		read := storeRead{c.read, c.Store}
		if _, repeated := r.firstLists[read]; repeated {
			return
		}
		if r.firstLists == nil {
			r.firstLists = map[storeRead]struct{}{}
		}
		r.firstLists[read] = struct{}{}
	}
	if len(r.aside) == maxSetAside {
		r.overflowed = true
		return
	}
	if c.Old != nil {
		r.asideBytes += c.Old.Size()
	}
	if c.link == Self {
		r.asideSelf++
	}
	if filtered := r.tracker.Filtered && c.link == Self && r.asideSelf <= minFiltered; r.asideBytes > maxAsideBytes && !filtered {
		c.Old, c.New = c.Store.Outline(c.Old), c.Store.Outline(c.New)
	}
	r.aside = append(r.aside, c)
}

// missedChanges returns a wake for each change set aside that needs another pass.
func (r *Run) missedChanges() (wakes []Wake) {
	for _, c := range r.aside {
		if !r.accountedFor(c) {
			wakes = append(wakes, Wake{Key: r.state.key, Link: c.link, Change: c.Change})
		}
	}
	if r.overflowed {
		wakes = append(wakes, Wake{Key: r.state.key, Link: Read})
	}
	return wakes
}

// accountedFor reports whether a change during the pass needs no further pass.
//
// That takes proof that the pass acted on the change, or that another wake-up is
// due. Without it the key runs again: a needless pass is harmless, and a lost one
// leaves the cluster wrong.
func (r *Run) accountedFor(c asideChange) bool {
	write, isOwnWrite := r.writeOf(c.Change)
	switch {
	case c.link == Read && r.saw(c.read, c.Change):
		// The read that depends on it came after it.
		return true
	case c.link == Read && c.Initial && r.tracker.sources[sourceID{c.Cache, c.Kind}].isAwaitedBy(r.state):
		// A read of the kind failed, so the end of this list will wake the key.
		return true
	case c.link != Self && c.New == nil && slices.Contains(r.deleted, c.Old.UID()):
		// The pass asked for just that.
		return true
	case isOwnWrite && c.link == Child:
		// The pass saw the reply. If it had read the child too, that is judged under Read.
		return true
	case isOwnWrite:
		// The pass acted on an earlier version, and the reply may include another's change to it.
		return hidesNothing(write, c)
	case c.link == Read:
		// The read came first. A later one does not undo what the pass did with it.
		return false
	default:
		// Its own object or a child changed, perhaps before the pass first read it.
		return r.readAfter(c.Change)
	}
}

// saw reports whether read returned c or something newer.
func (r *Run) saw(read *dependency, c cache.Change) bool {
	seq, ok := r.seen[storeRead{read, c.Store}]
	return ok && c.Seq <= seq
}

// readAfter reports whether the pass read c's object after c.
func (r *Run) readAfter(c cache.Change) bool {
	if get := r.gets[object{sourceID{c.Cache, c.Kind}, c.Entry().Key()}]; get != nil {
		return r.saw(get, c)
	}
	return slices.ContainsFunc(r.lists, func(list *dependency) bool { return r.saw(list, c) && list.query.Matches(c.Entry()) })
}

// writeOf returns the write of this pass whose reply was c's new version.
func (r *Run) writeOf(c cache.Change) (w cache.Written, ok bool) {
	if c.New != nil {
		w, ok = r.writes[version{c.New.UID(), c.New.ResourceVersion()}]
	}
	return w, ok
}

// hidesNothing reports whether c is exactly the write w, with nobody else's change
// folded into it. A new generation of the key's own object always gets a pass.
func hidesNothing(w cache.Written, c asideChange) bool {
	if c.Old == nil {
		return w.Created
	}
	if c.link == Self && c.Old.Generation() != c.New.Generation() {
		return false
	}
	return w.Precondition == c.Old.ResourceVersion()
}
