package store

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// An event is one write in the history of a make-believe server. Its version is its index plus two.
type event struct {
	key     types.NamespacedName
	uid     types.UID
	version int
	deleted bool
	object  wire.Object
}

// A world is a server that is a plain map, and a store that hears of it late, twice and out of order.
type world struct {
	store   *Store
	history []event
	server  map[types.NamespacedName]event
	uids    int

	watched int      // how much of the history the watch has delivered
	replies []func() // still on their way
	listing *Listing
	items   []event // that the list has yet to deliver
	listed  int     // the length of the history when the list was served

	observed map[types.NamespacedName]*Entry
	seq      uint64
	newest   map[types.NamespacedName]int // no read may show an older version than this
	gone     map[types.UID]bool           // nor one of these
}

func (w *world) version(historyLength int) string { return strconv.Itoa(historyLength + 1) }

func (w *world) write(t *rapid.T) {
	name := rapid.SampledFrom([]string{"x/a", "x/b", "y/a"}).Draw(t, "name")
	e, exists := w.server[keyOf(name)]
	if !exists {
		w.uids++
		e = event{key: keyOf(name), uid: types.UID(strconv.Itoa(w.uids))}
	}
	e.version = len(w.history) + 2
	e.deleted = exists && rapid.Bool().Draw(t, "delete")
	text := noise(rapid.IntRange(0, 3).Draw(t, "text"), 200)
	e.object = encode(t, wire.Protobuf, configMap(name, string(e.uid), strconv.Itoa(e.version), text))
	w.history = append(w.history, e)
	if w.server[e.key] = e; e.deleted {
		delete(w.server, e.key)
	}

	switch reply := rapid.IntRange(0, 2).Draw(t, "reply"); {
	case reply == 0: // someone else wrote
	case !e.deleted:
		w.replies = append(w.replies, func() { must(t, w.store.Saw(e.object)); w.raise(e.key, e.version) })
	case reply == 1:
		w.replies = append(w.replies, func() { w.store.SawAbsent(e.key, strconv.Itoa(e.version)); w.raise(e.key, e.version) })
	default:
		w.replies = append(w.replies, func() { w.store.SawDeleted(e.key, e.uid); w.gone[e.uid] = true })
	}
}

func (w *world) raise(key types.NamespacedName, version int) {
	w.newest[key] = max(w.newest[key], version)
}

func (w *world) reply(t *rapid.T) {
	if len(w.replies) > 0 {
		i := rapid.IntRange(0, len(w.replies)-1).Draw(t, "which")
		w.replies[i]()
		w.replies = slices.Delete(w.replies, i, i+1)
	}
}

func (w *world) deliver(t *rapid.T, e event) {
	if e.deleted {
		must(t, w.store.Remove(e.object))
	} else {
		must(t, w.store.Put(e.object))
	}
}

// advance lets the reflector take one step.
func (w *world) advance(t *rapid.T) {
	switch {
	case w.listing != nil && len(w.items) > 0:
		must(t, w.listing.Put(w.items[0].object))
		w.items = w.items[1:]
	case w.listing != nil:
		w.listing.Commit(w.version(w.listed))
		w.listing, w.watched = nil, w.listed
	case w.watched < len(w.history):
		w.deliver(t, w.history[w.watched])
		w.watched++
	default:
		w.store.Bookmark(w.version(w.watched))
	}
}

func (w *world) repeat(t *rapid.T) {
	if w.listing == nil && w.watched > 0 {
		w.deliver(t, w.history[rapid.IntRange(0, w.watched-1).Draw(t, "event")])
	}
}

func (w *world) relist(t *rapid.T) {
	w.listing = w.store.BeginList()
	if rapid.Bool().Draw(t, "write before the list is served") {
		w.write(t)
	}
	w.listed = len(w.history)
	w.items = slices.SortedFunc(maps.Values(w.server), func(a, b event) int { return compareKeys(a.key, b.key) })
}

// restore takes the server back in time, and runs the relist that follows.
func (w *world) restore(t *rapid.T) {
	w.history = w.history[:rapid.IntRange(0, len(w.history)).Draw(t, "snapshot")]
	clear(w.server)
	for _, e := range w.history {
		if w.server[e.key] = e; e.deleted {
			delete(w.server, e.key)
		}
	}
	for range rapid.IntRange(0, 3).Draw(t, "writes that reuse versions") {
		w.write(t)
	}
	w.replies = nil
	for w.relist(t); w.listing != nil; {
		w.advance(t)
	}
	clear(w.newest)
	clear(w.gone)
}

func (w *world) observe(t *rapid.T, c Change) {
	key := cmp.Or(c.New, c.Old).Key()
	if w.seq++; c.Seq != w.seq || c.Old != w.observed[key] {
		t.Fatalf("change %d (%s) does not follow from change %d", c.Seq, describe(c), w.seq-1)
	}
	if w.observed[key] = c.New; c.New == nil {
		delete(w.observed, key)
	}
}

func (w *world) check(t *rapid.T) {
	entries, seq, err := w.store.List(Query{})
	must(t, err)
	if len(entries) != len(w.observed) || seq != w.seq || w.store.Stats().Objects != len(entries) {
		t.Fatalf("the store has %v at %d, but %d objects were observed at %d", names(entries), seq, len(w.observed), w.seq)
	}
	for _, e := range entries {
		version, _ := strconv.Atoi(e.ResourceVersion())
		if e != w.observed[e.Key()] || version < w.newest[e.Key()] || w.gone[e.UID()] {
			t.Fatalf("%v is at version %d, after %d was known; deleted: %t", e.Key(), version, w.newest[e.Key()], w.gone[e.UID()])
		}
		w.raise(e.Key(), version)
	}
	caughtUp := w.listing == nil && w.watched == len(w.history)
	if caughtUp && len(entries) != len(w.server) {
		t.Fatalf("the store has %v, the server %d objects", names(entries), len(w.server))
	}
	for key, want := range w.server {
		if !caughtUp && w.newest[key] < want.version {
			continue
		}
		e, _ := w.store.Get(key)
		if e == nil {
			t.Fatalf("%v is missing", key)
		}
		if raw, err := e.Raw(); err != nil || !bytes.Equal(raw.Data, want.object.Data) {
			t.Fatalf("%v differs from the server's: %v", key, err)
		}
	}
}

func TestTheStoreFollowsAPlainMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{
			server:   map[types.NamespacedName]event{},
			observed: map[types.NamespacedName]*Entry{},
			newest:   map[types.NamespacedName]int{},
			gone:     map[types.UID]bool{},
		}
		config := configMaps()
		config.Observe = func(c Change) { w.observe(t, c) }
		w.store = New(config)
		w.relist(t)
		actions := slices.Concat(
			slices.Repeat([]func(*rapid.T){w.write, w.reply, w.advance}, 6),
			[]func(*rapid.T){w.advance, w.advance, w.repeat, w.relist, w.restore},
		)
		for range 200 {
			actions[rapid.IntRange(0, len(actions)-1).Draw(t, "action")](t)
			w.check(t)
		}
		for w.listing != nil || w.watched < len(w.history) {
			w.advance(t)
			w.check(t)
		}
	})
}
