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

// maxPasses is how many of one key are kept, so that a busy key does not push out all others.
const maxPasses = 20

type key = types.NamespacedName

// A Recorder holds what a manager's controllers did. It is safe for concurrent use.
//
// It keeps changes as pointers to the store's compressed entries, and works out
// differences only when someone asks.
type Recorder struct {
	budget   int // 0: keep no passes
	announce func(Diagnosis, Target)

	mu     sync.Mutex
	traces list.List // oldest first
	used   int
	closed bool
}

// NewRecorder returns a recorder that keeps budget bytes of passes, and calls
// announce once for each diagnosis that opens. Diagnoses need no budget.
func NewRecorder(budget int, announce func(Diagnosis, Target)) *Recorder {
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
	keys       map[key]*keyRecord
	census     map[outcome.State]int
	diagnoses  map[key][]*finding
}

// A keyRecord is what is known of one key.
type keyRecord struct {
	state   outcome.State // empty if the object is not there, or has not run
	reason  string
	timer   Why      // what it means if the key runs with no wake
	traces  []*Trace // oldest first
	ignored *Wake    // the latest change that a Filter dropped since the last pass
}

// A Wake is one reason for a key to run.
type Wake struct {
	Why    Why
	At     time.Time
	Change cache.Change // without entries if no change is to blame
	Own    bool         // an earlier pass of the same key made the change
}

// Journal returns a new journal for a controller of kind, which is empty for a task.
func (r *Recorder) Journal(controller string, kind schema.GroupVersionKind) *Journal {
	return &Journal{Recorder: r, controller: controller, kind: kind, keys: map[key]*keyRecord{}, census: map[outcome.State]int{}, diagnoses: map[key][]*finding{}}
}

// RefTo names the object of kind at key.
func RefTo(kind schema.GroupVersionKind, k types.NamespacedName) Ref {
	return Ref{Group: kind.Group, Kind: kind.Kind, Namespace: k.Namespace, Name: k.Name}
}

// RefIn is RefTo for an object in the cluster that c holds.
func RefIn(c *cache.Cache, kind schema.GroupVersionKind, k types.NamespacedName) Ref {
	ref := RefTo(kind, k)
	if c != nil {
		ref.Cluster = c.Name
	}
	return ref
}

// RefOf names the object that c changed.
func RefOf(c cache.Change) Ref {
	if e := c.Entry(); e != nil {
		return RefIn(c.Cache, c.Kind, e.Key())
	}
	return RefIn(c.Cache, c.Kind, key{})
}

func (j *Journal) recordOf(k key) *keyRecord {
	f := j.keys[k]
	if f == nil {
		f = &keyRecord{}
		j.keys[k] = f
	}
	return f
}

// Ignored notes a change to k's own object that its Filter dropped.
func (j *Journal) Ignored(k key, c cache.Change) {
	if j.budget == 0 {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if f := j.keys[k]; f != nil && f.state != "" {
		f.ignored = &Wake{Why: WhySelf, At: time.Now(), Change: c}
	}
}

// Forget notes that k is not this replica's to run. Its passes stay until the budget needs their room.
func (j *Journal) Forget(k key) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if f := j.keys[k]; f != nil {
		j.retire(k, f)
	}
}

func (j *Journal) retire(k key, f *keyRecord) {
	j.setState(f, "", "")
	f.ignored = nil
	j.closeWhere(k, func(d *finding) bool { return d.Problem != StuckPass && (k != key{} || d.lastsOnePass) })
	j.dropIfEmpty(k, f)
}

func (j *Journal) dropIfEmpty(k key, f *keyRecord) {
	if f.state == "" && len(f.traces) == 0 {
		delete(j.keys, k)
	}
}

func (j *Journal) setState(f *keyRecord, state outcome.State, reason string) {
	j.census[f.state]--
	j.census[state]++
	f.state, f.reason = state, reason
}

// keep stores an ended trace, and drops the oldest that no longer fit.
func (j *Journal) keep(t *Trace) {
	f := j.recordOf(t.key)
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
	f := t.journal.keys[t.key]
	if f.traces = slices.Delete(f.traces, 0, 1); len(f.traces) == 0 {
		f.traces = nil
	}
	t.journal.dropIfEmpty(t.key, f)
}
