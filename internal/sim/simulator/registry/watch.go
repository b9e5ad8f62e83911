package registry

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// A Watch collects the changes to a Selection. It never drops one, however slow its one reader is.
type Watch struct {
	registry  *Registry
	selection Selection
	after     uint64
	ready     chan struct{}

	// Guarded by registry.mu.
	pending []Change
	ended   bool
}

// An Event is a Change as one Watch sees it.
type Event struct {
	Type   watch.EventType
	Object kinds.Object
}

// Watch follows the changes after resourceVersion, or from now on if that is
// "" or "0". With initial, it begins with the present objects instead, as added.
func (r *Registry) Watch(s Selection, resourceVersion string, initial bool) (*Watch, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	after, err := parseRevision(resourceVersion)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tables[s.Kind.Storage.GroupResource()]
	w := &Watch{registry: r, selection: s, ready: make(chan struct{}, 1)}
	switch {
	case initial:
		if _, err := r.reached(resourceVersion); err != nil {
			return nil, err
		}
		for _, obj := range t.snapshot(r.revision) {
			w.pending = append(w.pending, Change{Type: watch.Added, Object: obj, revision: r.revision})
		}
	case after == 0:
	case after < t.compacted:
		return nil, apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", after, t.compacted))
	default:
		w.after, w.pending = after, append(w.pending, t.history...)
	}
	t.watches[w] = struct{}{}
	return w, nil
}

func (w *Watch) signal() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

// Ready delivers when there may be something new to Take.
func (w *Watch) Ready() <-chan struct{} { return w.ready }

// A Batch is what a Watch has collected.
type Batch struct {
	Events []Event
	// Through is the resourceVersion up to which nothing more will come, if that is past the start.
	Through string
	// Last says that the watch has ended, because its CRD has changed.
	Last bool
}

// Take returns what has happened since the last call, without waiting.
func (w *Watch) Take() (Batch, error) {
	w.registry.mu.Lock()
	changes, batch := w.pending, Batch{Last: w.ended}
	w.pending = nil
	if !w.ended && w.registry.revision >= w.after {
		batch.Through = formatRevision(w.registry.revision)
	}
	w.registry.mu.Unlock()

	for _, c := range changes {
		if c.revision <= w.after {
			continue
		}
		if event, err := w.see(c); err != nil {
			return batch, err
		} else if event.Object != nil {
			batch.Events = append(batch.Events, event)
		}
	}
	return batch, nil
}

// see turns entering the selection into an addition, and leaving it into a deletion.
func (w *Watch) see(c Change) (Event, error) {
	before, err := w.selection.view(c.previous)
	if err != nil {
		return Event{}, err
	}
	var after kinds.Object
	if c.Type != watch.Deleted {
		if after, err = w.selection.view(c.Object); err != nil {
			return Event{}, err
		}
	}
	switch {
	case before == nil:
		return Event{watch.Added, after}, nil
	case after != nil:
		return Event{watch.Modified, after}, nil
	}
	before = kinds.Copy(before)
	before.SetResourceVersion(formatRevision(c.revision))
	return Event{watch.Deleted, before}, nil
}

// Stop ends the collecting.
func (w *Watch) Stop() {
	w.registry.mu.Lock()
	defer w.registry.mu.Unlock()
	delete(w.registry.tables[w.selection.Kind.Storage.GroupResource()].watches, w)
}
