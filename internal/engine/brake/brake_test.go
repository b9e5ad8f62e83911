package brake

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/observe/diff"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

const (
	running      = `{}`
	jobComplete  = `{conditions: [{type: Complete, status: "True"}]}`
	podSucceeded = `{phase: Succeeded}`
	terminating  = `deletionTimestamp: "2000-01-01T00:00:00Z"`
)

// A world is one key that keeps one child, whose changes a real store reports to the brake.
type world struct {
	t            *testing.T
	brake        *Brake
	key          object.Key
	child        explain.Ref
	kind         schema.GroupVersionKind
	store        *store.Store
	uid, version int
	delay        time.Duration // of the latest wake
}

func newWorld(t *testing.T, group, kind string) *world {
	w := &world{
		t: t, brake: New("widget", schema.GroupVersionKind{Kind: "Widget"}, &WriteLog{}), key: object.Key{Name: "w"},
		kind: schema.GroupVersionKind{Group: group, Version: "v1", Kind: kind}, child: explain.Ref{Group: group, Kind: kind, Name: "run"},
	}
	w.store = store.New(store.Config{Kind: w.kind, Hot: store.NewHotSet(0), Observe: func(c store.Change) {
		w.delay = w.brake.Woken(w.key, explain.WhyChild, cache.Change{Change: c, Kind: w.kind, Store: w.store})
	}})
	w.store.BeginList().Commit("0")
	w.create()
	return w
}

func (w *world) send(event func(wire.Object) error, metadata, status string) {
	w.t.Helper()
	w.version++
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, `{apiVersion: %s, kind: %s, metadata: {name: run, uid: "%d", resourceVersion: "%d", %s}, status: %s}`,
		w.kind.GroupVersion(), w.kind.Kind, w.uid, w.version, metadata, status))
	if err == nil {
		err = event(wire.Object{Encoding: wire.JSON, Data: data})
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

// pass runs a pass that makes writes to the child with these results.
func (w *world) pass(results ...string) (found, over []explain.Finding) {
	p := w.brake.Begin(w.key)
	for _, result := range results {
		written := explain.Written{Write: explain.Write{Object: w.child, Result: result}, Child: true, ResourceVersion: fmt.Sprint(w.version + 1)}
		written.Effect.Old, _ = w.store.Get(object.Key{Name: w.child.Name})
		p.Writing(w.child)
		p.Wrote(written)
	}
	return p.End(outcome.Ready, true)
}

func (w *world) create() []explain.Finding {
	found, _ := w.pass(explain.Created)
	w.uid++
	w.send(w.store.Put, "", running)
	return found
}

// update changes the child, and runs the pass that this wakes.
func (w *world) update(metadata, status string) {
	w.send(w.store.Put, metadata, status)
	w.pass()
}

// collect deletes the child in two steps, as the server does with a Pod and the TTL controller with a Job.
func (w *world) collect(status string) {
	w.update(terminating, status)
	w.send(w.store.Remove, terminating, status)
}

func TestRunThatKeepsBeingDeletedIsDiagnosedAndSlowed(t *testing.T) {
	for _, c := range []struct {
		group, kind, finished string
		takes                 time.Duration
	}{
		{"batch", "Job", jobComplete, time.Second},
		{"batch", "Job", jobComplete, 40 * time.Minute},
		{"", "Pod", podSucceeded, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, c.group, c.kind)
			var rounds []string
			for range 9 {
				time.Sleep(c.takes)
				if w.update("", c.finished); w.delay != 0 {
					t.Errorf("%+v: the result waited for %v", c, w.delay)
				}
				w.collect(c.finished)
				round := w.delay.String()
				if found := w.create(); len(found) == 1 && strings.Contains(found[0].Fix, "Once") {
					round += " diagnosed"
				}
				rounds = append(rounds, round)
			}
			want := "0s, 0s, 0s diagnosed, 1s diagnosed, 2s diagnosed, 4s diagnosed, 8s diagnosed, 16s diagnosed, 16s diagnosed"
			if got := strings.Join(rounds, ", "); got != want {
				t.Errorf("%+v:\n got %s\nwant %s", c, got, want)
			}

			time.Sleep(2*c.takes + streakLifetime)
			if _, over := w.pass(); len(over) != 1 || len(w.brake.history)+len(w.brake.pending) > 0 {
				t.Errorf("%+v: once it has stopped, %d loops are over and the brake holds %v", c, len(over), w.brake.history)
			}
		})
	}
}

func TestOtherReasonsToRunAgainAreNoRerun(t *testing.T) {
	for name, remove := range map[string]func(*world){
		"the controller deletes it": func(w *world) {
			w.send(w.store.Put, "", podSucceeded)
			w.pass(explain.Deleted)
		},
		"it is evicted, and finishes as it is killed": func(w *world) {
			w.update(terminating, running)
		},
		"a person deletes it once a day": func(w *world) {
			w.update("", podSucceeded)
			time.Sleep(24 * time.Hour)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, "", "Pod")
			for range 2 * rerun.threshold() {
				remove(w)
				w.collect(podSucceeded)
				if delay, found := w.delay, w.create(); delay > 0 || len(found) > 0 {
					t.Fatalf("%s: got a delay of %v, and %+v", name, delay, found)
				}
			}
		})
	}
}

func TestWriteLogIsBounded(t *testing.T) {
	var log WriteLog
	for i := range 10 * logSize {
		log.begin(explain.Ref{Name: fmt.Sprint(i)}, &link{})
	}
	if size := len(log.recent) + len(log.older); size < logSize || size > 2*logSize {
		t.Errorf("it holds %d objects, want %d to %d", size, logSize, 2*logSize)
	}
}

func TestRivalsEditToAnotherFieldOfTheKeysObjectIsNoRepeat(t *testing.T) {
	by := func(manager, text string) diff.Edit {
		var after map[string]any
		if err := yaml.Unmarshal([]byte(text), &after); err != nil {
			t.Fatal(err)
		}
		return diff.Edit{Managers: []string{manager}, Fields: diff.Fields(nil, after)}
	}
	gitops := rivalOf(by("gitops", `{spec: {replicas: 1}}`))
	for _, c := range []struct {
		diff.Edit
		ownObject, want bool
	}{
		{by("gitops", `{spec: {replicas: 2}, status: {phase: a}}`), true, true},
		{by("gitops", `{spec: {replicas: 2, image: new}}`), true, false},
		{by("gitops", `{spec: {replicas: 2, image: new}}`), false, true},
		{by("kubectl", `{spec: {replicas: 2}}`), true, false},
	} {
		if got := gitops.repeatedBy(c.Edit, c.ownObject); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
