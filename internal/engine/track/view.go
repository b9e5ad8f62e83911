package track

import (
	"slices"

	"github.com/settle-k8s/settle/internal/cluster/cache"
)

// maxViews is how many views of one object a key may have. With more, it depends on all of the object.
const maxViews = 8

// A Candidate is an update that wakes a key only if it shows in one of Views. Those are the
// user's code, so they run after the store's lock is released, and [Tracker.Confirm] takes the result.
type Candidate struct {
	Views []*cache.View

	state *keyState
	run   *Run // under way when the update came, if any
	read  *dependency
}

// Confirm returns the wake, if one is due now, for a candidate of c whose view has changed.
func (t *Tracker) Confirm(candidate Candidate, c cache.Change) []Wake {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch run, aside := candidate.run, (asideChange{c, Read, candidate.read}); {
	case run == nil:
	case run == candidate.state.run:
		run.setAside(aside)
		return nil
	case run.accountedFor(aside):
		return nil
	}
	return []Wake{{Key: candidate.state.key, Link: Read, Change: c}}
}

// viewsOf returns nil for a read that depends on all of each object.
func viewsOf(d cache.Dependency) []*cache.View {
	if d.View == nil {
		return nil
	}
	return []*cache.View{d.View}
}

// widen makes d stand for one more read of its object.
func (d *dependency) widen(read cache.Dependency) {
	d.metadata = d.metadata && read.Metadata
	switch {
	case read.View == nil, len(d.views) == maxViews:
		d.views = nil
	case d.views != nil && !slices.Contains(d.views, read.View):
		d.views = append(slices.Clip(d.views), read.View) // a candidate may hold the former list
	}
}
