package track

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// TestMain seeds the property tests. -rapid.seed=0 explores afresh.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

type key = types.NamespacedName

var testKind = schema.GroupVersionKind{Version: "v1", Kind: "Thing"}

// A world is one kind in one cluster, whose stores report to one tracker. Its cache never runs.
type world struct {
	*Tracker
	t       rapid.TB
	links   Link
	cache   *cache.Cache
	store   *store.Store
	version int
	woken   map[key]bool
}

func newWorld(t rapid.TB, links Link) *world {
	w := &world{Tracker: New(), t: t, links: links, cache: cache.New(cache.Config{}), woken: map[key]bool{}}
	w.store = w.newStore()
	return w
}

// newStore returns a store whose first list held these objects.
func (w *world) newStore(objects ...metav1.ObjectMeta) (s *store.Store) {
	s = store.New(store.Config{Observe: func(c store.Change) {
		wakes, _ := w.Observe(cache.Change{Change: c, Cache: w.cache, Kind: testKind, Store: s}, w.links)
		w.wake(wakes)
	}})
	w.must(s.AddIndex("colour", func(obj wire.Object) ([]string, error) {
		var m metav1.PartialObjectMetadata
		err := json.Unmarshal(obj.Data, &m)
		return []string{m.Labels["colour"]}, err
	}))
	listing := s.BeginList()
	for _, m := range objects {
		w.send(listing.Put, m)
	}
	listing.Commit(w.next())
	return s
}

func (w *world) depend(r *Run, d cache.Dependency) cache.Receipt {
	d.Cache, d.Kind = w.cache, testKind
	return r.Depend(d)
}

// read is a read that succeeds at once.
func (w *world) read(r *Run, d cache.Dependency) { w.depend(r, d).Saw(positionOf(w.store)) }

func positionOf(s *store.Store) cache.Position {
	_, seq := s.Get(key{})
	return cache.Position{Store: s, Seq: seq}
}

func (w *world) must(err error) {
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) wake(wakes []Wake) {
	for _, wake := range wakes {
		w.woken[wake.Key] = true
	}
}

func (w *world) next() string {
	w.version++
	return fmt.Sprint(w.version)
}

// send gives m the next version, and reports it to the store through event.
func (w *world) send(event func(wire.Object) error, m metav1.ObjectMeta) metav1.ObjectMeta {
	m.ResourceVersion = w.next()
	data, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: m})
	w.must(err)
	w.must(event(wire.Object{Encoding: wire.JSON, Data: data}))
	return m
}

// A read is a Get or a List, as the model sees it.
type read func(metav1.ObjectMeta) bool

// A model is the plain account of who should wake.
type model struct {
	*world
	objects map[key]metav1.ObjectMeta
	runs    map[key]*Run
	reads   map[key][]read
	owed    map[key]bool
}

func drawKey(t *rapid.T) key {
	return rapid.SampledFrom([]key{{Namespace: "x", Name: "a"}, {Namespace: "x", Name: "b"}, {Namespace: "y", Name: "a"}}).Draw(t, "object")
}

func drawPass(t *rapid.T) key { return key{Name: draw(t, "pass", "p", "q")} }

func draw(t *rapid.T, what string, from ...string) string {
	return rapid.SampledFrom(from).Draw(t, what)
}

func (m *model) change(t *rapid.T) {
	k := drawKey(t)
	old, existed := m.objects[k]
	var versions []metav1.ObjectMeta
	if existed {
		versions = append(versions, old)
	}
	if existed && rapid.Bool().Draw(t, "delete") {
		m.send(m.store.Remove, old)
		delete(m.objects, k)
	} else {
		now := metav1.ObjectMeta{Namespace: k.Namespace, Name: k.Name, UID: old.UID}
		if !existed {
			now.UID = types.UID(m.next())
		}
		now.Labels = map[string]string{"colour": draw(t, "colour", "red", "blue")}
		now.OwnerReferences = []metav1.OwnerReference{{UID: types.UID(draw(t, "owner", "one", "two"))}}
		m.objects[k] = m.send(m.store.Put, now)
		versions = append(versions, now)
	}
	for pass, reads := range m.reads {
		if slices.ContainsFunc(reads, func(r read) bool { return slices.ContainsFunc(versions, r) }) {
			m.owed[pass] = true
		}
	}
}

// running returns a pass that is under way, beginning it if need be.
func (m *model) running(t *rapid.T) (key, *Run) {
	pass := drawPass(t)
	if m.runs[pass] == nil {
		m.runs[pass], m.reads[pass], m.owed[pass], m.woken[pass] = m.Begin(pass), nil, false, false
	}
	return pass, m.runs[pass]
}

func (m *model) get(t *rapid.T) {
	pass, run := m.running(t)
	k := drawKey(t)
	m.read(run, cache.Dependency{Key: k})
	m.reads[pass] = append(m.reads[pass], func(o metav1.ObjectMeta) bool { return o.Namespace == k.Namespace && o.Name == k.Name })
}

func (m *model) list(t *rapid.T) {
	pass, run := m.running(t)
	selector, err := labels.Parse(draw(t, "selector", "", "colour=red", "colour!=red", "colour in (red,blue)"))
	m.must(err)
	q := store.Query{Namespace: draw(t, "namespace", "", "x"), Labels: selector, Owner: types.UID(draw(t, "owner", "", "one"))}
	if q.Value = draw(t, "index", "", "blue"); q.Value != "" {
		q.Index = "colour"
	}
	receipt := m.depend(run, cache.Dependency{Query: &q})
	if rapid.Bool().Draw(t, "a change between registering and reading") {
		m.change(t)
	}
	receipt.Saw(positionOf(m.store))
	m.reads[pass] = append(m.reads[pass], func(o metav1.ObjectMeta) bool {
		return (q.Namespace == "" || q.Namespace == o.Namespace) && selector.Matches(labels.Set(o.Labels)) &&
			(q.Owner == "" || q.Owner == o.OwnerReferences[0].UID) && (q.Value == "" || q.Value == o.Labels["colour"])
	})
}

func (m *model) end(t *rapid.T) {
	pass, run := m.running(t)
	m.wake(run.End())
	delete(m.runs, pass)
}

func (m *model) check(t *rapid.T) {
	for pass := range m.reads {
		if want := m.owed[pass] && m.runs[pass] == nil; m.woken[pass] != want {
			t.Fatalf("%s is woken: %v, want %v", pass.Name, m.woken[pass], want)
		}
	}
}

func TestEveryUnseenChangeWakesAndNoOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{newWorld(t, 0), map[key]metav1.ObjectMeta{}, map[key]*Run{}, map[key][]read{}, map[key]bool{}}
		t.Repeat(map[string]func(*rapid.T){"change": m.change, "get": m.get, "list": m.list, "end": m.end, "": m.check})
		sources := slices.Collect(maps.Values(m.sources))
		for pass := range m.reads {
			m.runs[pass].End()
			m.Begin(pass).End()
		}
		if len(m.keys)+len(m.sources)+len(m.Tracker.running) > 0 {
			t.Fatalf("passes that read nothing leave %v and %v", slices.Collect(maps.Keys(m.keys)), m.sources)
		}
		for _, src := range sources {
			if len(src.reads.buckets)+len(src.reads.probes) > 0 {
				t.Fatalf("they leave %v in the index", src.reads)
			}
		}
	})
}

func TestOwnWritesAndChildrenWakeOnlyWithNews(t *testing.T) {
	self := metav1.ObjectMeta{Name: "self", UID: "self", Generation: 1}
	edited := metav1.ObjectMeta{Name: "self", UID: "self", Generation: 2}
	child := metav1.ObjectMeta{Name: "child", UID: "child", OwnerReferences: []metav1.OwnerReference{{UID: "self"}}}
	write := func(w *world, r *Run, m metav1.ObjectMeta, precondition string) {
		r.Wrote(cache.Written{UID: m.UID, ResourceVersion: w.send(w.store.Put, m).ResourceVersion, Precondition: precondition})
	}
	for name, c := range map[string]struct {
		pass  func(w *world, r *Run, read string)
		wakes bool
	}{
		"a write on what it read":      {func(w *world, r *Run, read string) { write(w, r, self, read) }, false},
		"a write without precondition": {func(w *world, r *Run, _ string) { write(w, r, self, "") }, true},
		"its own new generation":       {func(w *world, r *Run, read string) { write(w, r, edited, read) }, true},
		"a write on another's change":  {func(w *world, r *Run, _ string) { write(w, r, self, w.send(w.store.Put, self).ResourceVersion) }, true},
		"a no-op on another's change": {func(w *world, r *Run, _ string) {
			version := w.send(w.store.Put, self).ResourceVersion
			r.Wrote(cache.Written{UID: self.UID, ResourceVersion: version, Precondition: version})
		}, true},
		"a write to a child":  {func(w *world, r *Run, _ string) { write(w, r, child, "") }, false},
		"a change to a child": {func(w *world, _ *Run, _ string) { w.send(w.store.Put, child) }, true},
		"a child read afterwards": {func(w *world, r *Run, _ string) {
			w.send(w.store.Put, child)
			w.read(r, cache.Dependency{Key: key{Name: "child"}})
		}, false},
		"more changes than it can hold": {func(w *world, r *Run, read string) {
			seen := asideChange{link: Read, read: &dependency{}}
			r.aside, r.seen[storeRead{read: seen.read}] = slices.Repeat([]asideChange{seen}, maxSetAside), 0
			write(w, r, self, read)
		}, true},
	} {
		w := newWorld(t, Self|Child)
		stored := w.send(w.store.Put, self)
		r := w.Begin(key{Name: "self"})
		r.SetUID(self.UID)
		w.read(r, cache.Dependency{Key: key{Name: "self"}, Self: true})
		c.pass(w, r, stored.ResourceVersion)
		if wakes := len(r.End()) > 0; wakes != c.wakes {
			t.Errorf("%s wakes it: %v", name, wakes)
		}
	}
}

func TestRecoveryWakesAFailedReadHoweverTheyInterleave(t *testing.T) {
	for name, fail := range map[string]func(*world, *Run){
		"a read without a result": func(w *world, r *Run) { w.depend(r, cache.Dependency{Key: key{Name: "a"}}) },
		"its own object":          func(w *world, r *Run) { w.depend(r, cache.Dependency{Key: r.state.key, Self: true}) },
		"one of two reads": func(w *world, r *Run) {
			w.depend(r, cache.Dependency{Key: key{Name: "a"}})
			w.read(r, cache.Dependency{Key: key{Name: "a"}})
		},
		"Unreadable": func(w *world, r *Run) { r.Unreadable(w.cache, testKind) },
	} {
		w := newWorld(t, 0)
		idle, running := w.Begin(key{Name: "idle"}), w.Begin(key{Name: "running"})
		fail(w, idle)
		early := idle.End()
		recovered := w.Recovered(w.cache, testKind)
		fail(w, running)
		if late := running.End(); len(early) != 0 || len(recovered) != 1 || recovered[0].Key.Name != "idle" || len(late) != 1 {
			t.Errorf("%s: woke %v before the recovery, %v at it, and %v after", name, early, recovered, late)
		}
	}
}

func TestOtherKindsAndClustersWakeNothing(t *testing.T) {
	w := newWorld(t, 0)
	idle, running := w.Begin(key{Name: "idle"}), w.Begin(key{Name: "running"})
	w.depend(idle, cache.Dependency{Query: &store.Query{}})
	w.depend(running, cache.Dependency{Query: &store.Query{}})
	w.wake(idle.End())

	w.wake(w.Recovered(w.cache, schema.GroupVersionKind{Version: "v1", Kind: "Other"}))
	w.cache = cache.New(cache.Config{})
	w.wake(w.Recovered(w.cache, testKind))
	w.send(w.newStore().Put, metav1.ObjectMeta{Name: "a"})
	if w.wake(running.End()); len(w.woken) > 0 {
		t.Errorf("woke %v", w.woken)
	}
}

func TestAListDependsOnStoresThatComeLater(t *testing.T) {
	w := newWorld(t, 0)
	idle, running, elsewhere := w.Begin(key{Name: "idle"}), w.Begin(key{Name: "running"}), w.Begin(key{Name: "elsewhere"})
	w.read(idle, cache.Dependency{Query: &store.Query{}})
	w.read(running, cache.Dependency{Query: &store.Query{}})
	w.read(elsewhere, cache.Dependency{Query: &store.Query{Namespace: "old"}})
	w.wake(idle.End())
	w.wake(elsewhere.End())

	w.newStore(metav1.ObjectMeta{Namespace: "new", Name: "a"})
	w.wake(running.End())
	if want := (map[key]bool{{Name: "idle"}: true, {Name: "running"}: true}); !maps.Equal(w.woken, want) {
		t.Errorf("woke %v, want %v", w.woken, want)
	}
}

func TestAFirstListWakesNeitherItsReaderNorAFailedOneUntilItEnds(t *testing.T) {
	w := newWorld(t, 0)
	failed, failing, waiting := w.Begin(key{Name: "failed"}), w.Begin(key{Name: "failing"}), w.Begin(key{Name: "waiting"})
	w.depend(failed, cache.Dependency{Query: &store.Query{}})
	w.depend(failing, cache.Dependency{Query: &store.Query{}})
	receipt := w.depend(waiting, cache.Dependency{Query: &store.Query{}})
	w.wake(failed.End())

	many := make([]metav1.ObjectMeta, maxSetAside+1)
	for i := range many {
		many[i].Name = fmt.Sprint(i)
	}
	s := w.newStore(many...)
	if w.wake(failing.End()); len(w.woken) > 0 {
		t.Errorf("woke %v during the list", w.woken)
	}
	w.wake(w.Recovered(w.cache, testKind))
	receipt.Saw(positionOf(s))
	w.wake(waiting.End())
	if want := (map[key]bool{{Name: "failed"}: true, {Name: "failing"}: true}); !maps.Equal(w.woken, want) {
		t.Errorf("woke %v, want %v", w.woken, want)
	}
}

func TestOfConcurrentReadsTheOldestCounts(t *testing.T) {
	w := newWorld(t, 0)
	r, get := w.Begin(key{Name: "pass"}), cache.Dependency{Key: key{Name: "a"}}
	first, second := w.depend(r, get), w.depend(r, get)
	before := positionOf(w.store)
	w.send(w.store.Put, metav1.ObjectMeta{Name: "a"})
	first.Saw(positionOf(w.store))
	second.Saw(before)
	if len(r.End()) == 0 {
		t.Error("a change that one of the reads missed does not wake the key")
	}
}
