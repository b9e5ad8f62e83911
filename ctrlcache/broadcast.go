package ctrlcache

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/store"
)

// An event is a call that a handler is owed. It holds compressed entries until then.
type event struct {
	what     eventType
	old, new *store.Entry
}

type eventType uint8

const (
	addedInitially eventType = iota
	added
	updated
	deleted  // old is the object of the DELETED event
	vanished // old is the last that was seen
	caughtUp // the initial adds are over
)

// A broadcast turns a store's changes into events for its listeners.
//
// The store takes a list item by item, but listeners hear of it only when it is whole. The client's
// read-your-writes option depends on that: it takes any version that a handler has seen as proof
// that the cache holds all earlier ones.
type broadcast struct {
	store  *store.Store
	synced signal

	mu          sync.Mutex // taken after the store's lock
	listeners   []*listener
	unannounced map[types.NamespacedName]withheld // the keys that a relist has changed so far
}

// withheld is what has become of one key since listeners last heard of it. Either entry may be nil.
type withheld struct {
	known *store.Entry // to listeners
	shown *store.Entry // to readers, last
}

// departure tells of a key that the whole list lacks. An object that only an abandoned list had is
// announced too, since a reader may have acted on it, or be waiting to see its own deletion of it.
func (w withheld) departure() (events []event) {
	if w.known != nil {
		events = append(events, event{what: vanished, old: w.known})
	}
	if w.shown != nil && (w.known == nil || w.known.UID() != w.shown.UID()) {
		events = append(events, event{what: added, new: w.shown}, event{what: vanished, old: w.shown})
	}
	return events
}

func (b *broadcast) observe(c store.Change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case c.Initial:
	case c.Listed:
		b.withhold(c)
	case c.Old == nil:
		b.send(event{what: added, new: c.New})
	case c.New != nil:
		b.send(event{what: updated, old: c.Old, new: c.New})
	case c.Final != nil:
		b.send(event{what: deleted, old: c.Final})
	default:
		b.send(event{what: vanished, old: c.Old})
	}
}

func (b *broadcast) withhold(c store.Change) {
	if b.unannounced == nil {
		b.unannounced = map[types.NamespacedName]withheld{}
	}
	key := cmp.Or(c.New, c.Old).Key()
	w, again := b.unannounced[key]
	if !again {
		w.known = c.Old
	}
	w.shown = cmp.Or(c.New, w.shown)
	b.unannounced[key] = w
}

func (b *broadcast) send(events ...event) {
	for _, l := range b.listeners {
		l.enqueue(events)
	}
}

// frozen calls use with the store's entries, while neither the store nor b can change.
func (b *broadcast) frozen(use func([]*store.Entry)) {
	b.store.Snapshot(func(entries []*store.Entry) {
		b.mu.Lock()
		defer b.mu.Unlock()
		use(entries)
	})
}

// listed announces a list that is whole. As in client-go, a relist gives its deletions first, and an
// update for every object that stays, changed or not.
func (b *broadcast) listed() {
	b.frozen(func(entries []*store.Entry) {
		if !b.synced.raised() {
			b.synced.raise()
			b.send(introduction(entries)...)
			return
		}
		present := make([]event, len(entries))
		for i, e := range entries {
			switch w, changed := b.unannounced[e.Key()]; {
			case !changed:
				present[i] = event{what: updated, old: e, new: e}
			case w.known == nil:
				present[i] = event{what: added, new: e}
			default:
				present[i] = event{what: updated, old: w.known, new: e}
			}
			delete(b.unannounced, e.Key())
		}
		for _, key := range slices.SortedFunc(maps.Keys(b.unannounced), compareKeys) {
			b.send(b.unannounced[key].departure()...)
		}
		b.send(present...)
		b.unannounced = nil
	})
}

// announced turns the store's entries into those that listeners know.
func (b *broadcast) announced(entries []*store.Entry) []*store.Entry {
	entries = slices.DeleteFunc(entries, func(e *store.Entry) bool {
		_, changed := b.unannounced[e.Key()]
		return changed
	})
	for _, w := range b.unannounced {
		if w.known != nil {
			entries = append(entries, w.known)
		}
	}
	return entries
}

func compareKeys(a, b types.NamespacedName) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func introduction(entries []*store.Entry) []event {
	events := make([]event, 0, len(entries)+1)
	for _, e := range entries {
		events = append(events, event{what: addedInitially, new: e})
	}
	return append(events, event{what: caughtUp})
}

// add has l hear of the present content, and of every change from there on.
func (b *broadcast) add(l *listener) {
	b.frozen(func(entries []*store.Entry) {
		b.listeners = append(b.listeners, l)
		if b.synced.raised() {
			l.enqueue(introduction(b.announced(entries)))
		}
	})
}

func (b *broadcast) remove(l *listener) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listeners = slices.DeleteFunc(b.listeners, func(other *listener) bool { return other == l })
}

func (b *broadcast) followers() []*listener {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.listeners)
}

// resync gives l an update from each object to itself.
func (b *broadcast) resync(l *listener) {
	b.frozen(func(entries []*store.Entry) {
		if !b.synced.raised() {
			return
		}
		var events []event
		for _, e := range b.announced(entries) {
			events = append(events, event{what: updated, old: e, new: e})
		}
		l.enqueue(events)
	})
}
