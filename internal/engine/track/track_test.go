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

// A world is one store that reports to one tracker.
type world struct {
	*Tracker
	t       rapid.TB
	store   *store.Store
	version int
	woken   map[key]bool
}

func newWorld(t rapid.TB, links Link) *world {
	w := &world{Tracker: New(), t: t, woken: map[key]bool{}}
	w.store = store.New(store.Config{Observe: func(c store.Change) { w.wake(w.Observe(cache.Change{Change: c, Store: w.store}, links)) }})
	w.must(w.store.AddIndex("colour", func(obj wire.Object) ([]string, error) {
		var m metav1.PartialObjectMetadata
		err := json.Unmarshal(obj.Data, &m)
		return []string{m.Labels["colour"]}, err
	}))
	w.store.BeginList().Commit(w.next())
	return w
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
	run.Get(m.store, k)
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
	run.List(m.store, q, func() uint64 {
		if rapid.Bool().Draw(t, "a change between registering and reading") {
			m.change(t)
		}
		_, seq, err := m.store.List(q)
		m.must(err)
		return seq
	})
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
		for pass := range m.reads {
			m.runs[pass].End()
			m.Begin(pass).End()
		}
		if len(m.keys)+len(m.Tracker.reads.buckets)+len(m.Tracker.reads.probes[m.store]) > 0 {
			t.Fatalf("passes that read nothing leave %v and %v", slices.Collect(maps.Keys(m.keys)), m.Tracker.reads)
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
			r.Get(w.store, key{Name: "child"})
		}, false},
		"more changes than it can hold": {func(w *world, r *Run, read string) {
			r.aside = slices.Repeat([]asideChange{{read: &dependency{}}}, maxSetAside) // all seen
			write(w, r, self, read)
		}, true},
	} {
		w := newWorld(t, Self|Child)
		w.send(w.store.Put, self)
		r := w.Begin(key{Name: "self"})
		r.SetUID(self.UID)
		c.pass(w, r, r.GetSelf(w.store).ResourceVersion())
		if wakes := len(r.End()) > 0; wakes != c.wakes {
			t.Errorf("%s wakes it: %v", name, wakes)
		}
	}
}

func TestRecoveryWakesAFailedReadHoweverTheyInterleave(t *testing.T) {
	tracker, kind := New(), schema.GroupVersionKind{Kind: "Pod"}
	idle, running := tracker.Begin(key{Name: "idle"}), tracker.Begin(key{Name: "running"})
	idle.Unreadable(nil, kind)
	early := idle.End()
	recovered := tracker.Recovered(nil, kind)
	running.Unreadable(nil, kind)
	if late := running.End(); len(early) != 0 || len(recovered) != 1 || recovered[0].Key.Name != "idle" || len(late) != 1 {
		t.Errorf("woke %v before the recovery, %v at it, and %v after", early, recovered, late)
	}
}
