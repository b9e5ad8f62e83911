package reflector

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/sim/faults"
)

// A timeline is every state that one key has had on the server, and how far
// into them the store is known to have come.
type timeline struct {
	states  []widget
	reached int
}

// A model drives a rig at random, and checks all that the store shows.
type model struct {
	*rig
	replies []func() // from writes and live reads, on their way to the store

	guard     sync.Mutex
	timelines map[string]*timeline
	deleted   map[string]bool // UIDs that the store has been told are gone
	violation string
}

var modelNames = []string{"a", "b", "c", "d", "e"}

func keyOf(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: "ns", Name: name}
}

// shows checks that the store may show w, given that it has shown or been told of state from.
func (m *model) shows(name string, w widget, from int) {
	m.guard.Lock()
	defer m.guard.Unlock()
	line := m.timelines[name]
	from = max(from, line.reached)
	switch ahead := slices.Index(line.states[from:], w); {
	case m.violation != "":
	case ahead < 0:
		m.violation = fmt.Sprintf("%s went back to %v from state %d of %v", name, w, from, line.states)
	case m.deleted[w.uid]:
		m.violation = fmt.Sprintf("%v is there after its deletion", w)
	default:
		line.reached = from + ahead
	}
}

func (m *model) read(name string, from int) {
	e, _ := m.store.Get(keyOf(name))
	m.shows(name, widgetOf(e), from)
}

// write changes the server. The state is on the timeline before any watch can carry it.
func (m *model) write(name string, remove bool) {
	m.guard.Lock()
	defer m.guard.Unlock()
	var w widget
	if remove {
		m.server.remove(name)
	} else {
		w = m.server.put(name)
	}
	m.timelines[name].states = append(m.timelines[name].states, w)
}

// liveRead returns the delivery of what a write or a read of name would be told now.
func (m *model) liveRead(t *rapid.T, name string) func() {
	w, exists := m.server.contents()[name]
	state, version := len(m.timelines[name].states)-1, m.server.version
	return func() {
		if !exists {
			m.store.SawAbsent(keyOf(name), strconv.Itoa(version))
		} else if err := m.store.Saw(w.encode()); err != nil {
			t.Fatal(err)
		}
		m.read(name, state)
	}
}

func (m *model) deletion(w widget) func() {
	return func() {
		m.store.SawDeleted(keyOf(w.name), types.UID(w.uid))
		m.guard.Lock()
		m.deleted[w.uid] = true
		m.guard.Unlock()
		m.read(w.name, 0)
	}
}

// reply delivers an answer now, later, or never, as for someone else's write.
func (m *model) reply(t *rapid.T, deliver func()) {
	switch rapid.SampledFrom([]string{"now", "later", "never"}).Draw(t, "reply") {
	case "now":
		deliver()
	case "later":
		m.replies = append(m.replies, deliver)
	}
}

func (m *model) actions() map[string]func(*rapid.T) {
	anyName := rapid.SampledFrom(modelNames)
	put := func(t *rapid.T) {
		name := anyName.Draw(t, "name")
		m.write(name, false)
		synctest.Wait()
		m.reply(t, m.liveRead(t, name))
	}
	deliver := func(t *rapid.T) {
		credit := rapid.IntRange(1, 6).Draw(t, "pieces")
		m.server.do(func() { m.server.credit = credit })
	}
	return map[string]func(*rapid.T){
		"put": put, "put again": put,
		"deliver": deliver, "deliver again": deliver,
		"delete": func(t *rapid.T) {
			w, exists := m.server.contents()[anyName.Draw(t, "name")]
			if !exists {
				t.Skip()
			}
			m.write(w.name, true)
			synctest.Wait()
			m.reply(t, m.deletion(w))
		},
		"live read": func(t *rapid.T) { m.reply(t, m.liveRead(t, anyName.Draw(t, "name"))) },
		"late reply": func(t *rapid.T) {
			if len(m.replies) == 0 {
				t.Skip()
			}
			m.replies[rapid.IntRange(0, len(m.replies)-1).Draw(t, "which")]()
		},
		"late event": func(t *rapid.T) {
			if len(m.server.history) == 0 {
				t.Skip()
			}
			late := rapid.SampledFrom(m.server.history).Draw(t, "event")
			m.server.do(func() { m.server.late = append(m.server.late, late) })
		},
		"duplicate": func(*rapid.T) { m.faults.Times(2, widgets, faults.DuplicateEvents()) },
		"break": func(t *rapid.T) {
			switch rapid.SampledFrom([]string{"cut", "expire", "compact", "fail"}).Draw(t, "how") {
			case "expire":
				m.faults.ExpireWatches(widgets)
			case "compact":
				m.server.compact()
			case "fail":
				m.faults.Once(widgets, faults.Fail(http.StatusServiceUnavailable))
			}
			m.faults.CutWatches(widgets)
			pass(time.Second)
		},
		"wait": func(t *rapid.T) { pass(time.Duration(rapid.IntRange(1, 12).Draw(t, "seconds")) * time.Second) },
		"": func(t *rapid.T) {
			synctest.Wait()
			for _, name := range modelNames {
				m.read(name, 0)
			}
			if m.violation != "" {
				t.Fatal(m.violation)
			}
		},
	}
}

// TestStoreFollowsServer lets lists and watches advance a few pieces at a time,
// while replies run ahead of them or trail behind, and connections break.
// Pass -rapid.seed and -rapid.checks to look further.
func TestStoreFollowsServer(t *testing.T) {
	setUnlessGiven(t, map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.steps": "60"})
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := &model{rig: newRig(t), timelines: map[string]*timeline{}, deleted: map[string]bool{}}
			for _, name := range modelNames {
				m.timelines[name] = &timeline{states: []widget{{}}}
			}
			m.observe = func(c store.Change) { m.shows(cmp.Or(c.New, c.Old).Key().Name, widgetOf(c.New), 0) }
			if rapid.Bool().Draw(t, "paged") {
				m.faults.Always(widgets, faults.RefuseStreamingLists())
			}
			m.server.credit = rapid.IntRange(0, 2).Draw(t, "pieces")
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			m.start(ctx)
			actions := m.actions()
			t.Repeat(actions)

			m.server.do(func() { m.server.credit = math.MaxInt })
			pass(5 * time.Minute) // every fault still pending costs a pause
			m.wantInSync()
			for _, deliver := range m.replies {
				deliver()
			}
			m.wantInSync()
			actions[""](t)
		})
	})
}

func setUnlessGiven(t *testing.T, values map[string]string) {
	flag.Visit(func(given *flag.Flag) { delete(values, given.Name) })
	for name, value := range values {
		if err := flag.Lookup(name).Value.Set(value); err != nil {
			t.Fatal(err)
		}
	}
}
