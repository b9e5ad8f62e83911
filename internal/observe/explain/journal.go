package explain

import (
	"container/list"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/engine/outcome"
)

// Budget is the memory that a manager's records of passes may take.
const Budget = 16 << 20

const (
	maxPasses = 20 // of one key, so that a busy key does not push out all others
	maxCauses = 8  // of one pass
)

type key = types.NamespacedName

// A Recorder holds what a manager's controllers did. It is safe for concurrent use.
//
// It keeps changes as pointers to the store's compressed entries, and works out
// differences only when someone asks or a diagnosis needs them.
type Recorder struct {
	budget   int // 0: keep no passes
	announce func(Diagnosis, Subject)

	mu     sync.Mutex
	traces list.List // oldest first
	used   int
	ledger ledger
	closed bool
}

// NewRecorder returns a recorder that keeps budget bytes of passes, and calls
// announce once for each diagnosis that opens. Diagnoses need no budget.
func NewRecorder(budget int, announce func(Diagnosis, Subject)) *Recorder {
	return &Recorder{budget: budget, announce: announce}
}

// Close stops announcements.
func (r *Recorder) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
}

// A Journal is one controller's part of a Recorder.
type Journal struct {
	*Recorder
	controller string
	kind       schema.GroupVersionKind
	files      map[key]*file
	census     map[outcome.State]int
	diagnoses  map[key][]*finding
}

// A file is what is known of one key.
type file struct {
	state      outcome.State // empty if the object is not there, or has not run
	reason     string
	timer      Why // what it means if the key runs with no wake
	wakes      []wake
	moreWakes  int
	traces     []*Trace // oldest first
	suspicions *suspicions
}

type wake struct {
	why    Why
	at     time.Time
	change cache.Change
	own    bool // an earlier pass of the same key made the change
}

// Journal returns a new journal for a controller of kind, which is empty for a task.
func (r *Recorder) Journal(controller string, kind schema.GroupVersionKind) *Journal {
	return &Journal{Recorder: r, controller: controller, kind: kind, files: map[key]*file{}, census: map[outcome.State]int{}, diagnoses: map[key][]*finding{}}
}

// RefTo names the object of kind at key.
func RefTo(kind schema.GroupVersionKind, k types.NamespacedName) Ref {
	return Ref{Group: kind.Group, Kind: kind.Kind, Namespace: k.Namespace, Name: k.Name}
}

func refOf(c cache.Change) Ref {
	if e := c.Entry(); e != nil {
		return RefTo(c.Kind, e.Key())
	}
	return RefTo(c.Kind, key{})
}

func (j *Journal) file(k key) *file {
	f := j.files[k]
	if f == nil {
		f = &file{}
		j.files[k] = f
	}
	return f
}

// Woken notes why k is to run; c may be zero. It returns how long to hold the key
// back, which is zero unless c is one more turn of a loop that has been diagnosed.
func (j *Journal) Woken(k key, why Why, c cache.Change) time.Duration {
	if c.Initial {
		why, c = WhyStart, cache.Change{}
	}
	j.mu.Lock()
	f := j.file(k)
	switch {
	case slices.ContainsFunc(f.wakes, func(w wake) bool { return w.change.Change == c.Change && (c.Entry() != nil || w.why == why) }):
	case len(f.wakes) == maxCauses:
		f.moreWakes++
	default:
		f.wakes = append(f.wakes, wake{why: why, at: time.Now(), change: c})
	}
	if f.suspicions == nil || c.Entry() == nil {
		j.mu.Unlock()
		return 0
	}
	delay, turns := f.suspicions.brake(refOf(c))
	_, ours := j.ledger.find(c)
	j.mu.Unlock()

	ownObject := refOf(c) == RefTo(j.kind, k)
	if ownObject && isDeletion(c) {
		return 0
	}
	if delay == 0 || ours || c.New == nil {
		return delay
	}
	if e := editOf(c); slices.ContainsFunc(turns, func(t turn) bool { return t.repeatedBy(e, ownObject) }) {
		return delay
	}
	return 0 // a user's edit
}

func isDeletion(c cache.Change) bool {
	return c.New == nil || c.New.Terminating() && c.Old != nil && !c.Old.Terminating()
}

// Forget notes that k is not this replica's to run. Its passes stay until the budget needs their room.
func (j *Journal) Forget(k key) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if f := j.files[k]; f != nil {
		f.wakes, f.moreWakes = nil, 0
		j.retire(k, f)
	}
}

func (j *Journal) retire(k key, f *file) {
	j.setState(f, "", "")
	f.suspicions = nil
	j.closeWhere(k, func(d *finding) bool { return d.Problem != StuckPass && (k != key{} || d.lastsOnePass) })
	j.dropIfEmpty(k, f)
}

func (j *Journal) dropIfEmpty(k key, f *file) {
	if f.state == "" && len(f.traces) == 0 && len(f.wakes) == 0 {
		delete(j.files, k)
	}
}

func (j *Journal) setState(f *file, state outcome.State, reason string) {
	j.census[f.state]--
	j.census[state]++
	f.state, f.reason = state, reason
}

// keep files an ended trace, and drops the oldest that no longer fit.
func (j *Journal) keep(t *Trace) {
	f := j.file(t.key)
	t.place = j.traces.PushBack(t)
	j.used += t.size
	if f.traces = append(f.traces, t); len(f.traces) > maxPasses {
		j.drop(f.traces[0])
	}
	for j.used > j.budget {
		j.drop(j.traces.Front().Value.(*Trace))
	}
}

// drop removes a trace that is the oldest of its key.
func (r *Recorder) drop(t *Trace) {
	r.traces.Remove(t.place)
	r.used -= t.size
	f := t.journal.files[t.key]
	if f.traces = slices.Delete(f.traces, 0, 1); len(f.traces) == 0 {
		f.traces = nil
	}
	t.journal.dropIfEmpty(t.key, f)
}
