package explain

import (
	"container/list"
	"sync"
	"time"
	"unsafe"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/status"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

const (
	maxReads   = 50
	maxWrites  = 50
	maxSkipped = 10
	maxMessage = 2000
	// maxNamesSize is how much room the public names of a pass that saw no Secret are worth.
	maxNamesSize = 4 << 10
)

// The values of Write.Result.
const (
	Created   = "created"
	Changed   = "changed"
	Unchanged = "unchanged"
	Deleted   = "deleted"
	Sent      = "sent"
	Skipped   = "skipped"
	Refused   = "refused"
	Failed    = "failed"
)

// A Trace is the record of one pass. It ignores calls after End, and a nil Trace ignores all.
type Trace struct {
	journal   *Journal
	key       key
	id        uint64
	started   time.Time
	wakes     []Wake
	moreWakes int

	mu                    sync.Mutex // guards the rest until the trace has ended
	reads                 []Dependency
	writes                []Written
	moreReads, moreWrites int
	skipped               int // of which writes has only the first few

	ended  bool
	ending Ending
	took   time.Duration
	size   int
	place  *list.Element
}

// A Written is a write as the pass reports it.
type Written struct {
	Write
	// Effect is the object before and after, where the cache has them. Differences are worked out from it.
	Effect cache.Change
	// Child is set for an object of a kind that the controller owns.
	Child           bool
	GenerateName    string
	ResourceVersion string // of the reply
}

// TookEffect reports whether the write changed the cluster, or may have.
func (w Written) TookEffect() bool {
	return !w.DryRun && (w.Result == Created || w.Result == Changed || w.Result == Deleted || w.Result == Sent)
}

// An Ending is how a pass ended.
type Ending struct {
	Verdict outcome.Verdict
	Next    time.Duration // until its timer fires, or queue.Never
	// Counted says that the key stands for something: an object that the controller manages, or a task.
	Counted bool
	Secrets *redact.Values
}

// Begin starts the record of a pass. wakes are its causes, and moreWakes counts those left out.
// With none, its timer has fired.
func (j *Journal) Begin(k key, id uint64, wakes []Wake, moreWakes int) *Trace {
	t := &Trace{journal: j, key: k, id: id, started: time.Now(), wakes: wakes, moreWakes: moreWakes}
	j.mu.Lock()
	defer j.mu.Unlock()
	if f := j.keys[k]; len(wakes) == 0 && f != nil && f.timer != "" {
		t.wakes = []Wake{{Why: f.timer, At: t.started}}
	}
	for _, d := range j.diagnoses[k] {
		d.stale = d.lastsOnePass
	}
	return t
}

// Keeps reports whether the trace will be kept, and so is worth describing reads for.
func (t *Trace) Keeps() bool { return t != nil && t.journal.budget > 0 }

func (t *Trace) record(f func()) {
	if !t.Keeps() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.ended {
		f()
	}
}

// Read notes a read.
func (t *Trace) Read(d Dependency) {
	t.record(func() {
		if len(t.reads) == maxReads {
			t.moreReads++
			return
		}
		d.Error = status.Cut(d.Error, maxMessage)
		t.reads = append(t.reads, d)
	})
}

// Wrote notes a write, or one that was skipped or refused. Skipped ones never take the room of others.
func (t *Trace) Wrote(w Written) {
	t.record(func() {
		if w.Result == Skipped {
			if t.skipped++; t.skipped > maxSkipped {
				return
			}
		} else if len(t.writes)-min(t.skipped, maxSkipped) == maxWrites {
			t.moreWrites++
			return
		}
		w.Error = status.Cut(w.Error, maxMessage)
		t.writes = append(t.writes, w)
	})
}

// End finishes the record.
func (t *Trace) End(e Ending) {
	j := t.journal
	e.Verdict.Message = status.Cut(e.Verdict.Message, maxMessage)
	if e.Secrets.Size() > maxNamesSize && e.Secrets.Empty() {
		e.Secrets = nil
	}
	t.record(func() { t.ended, t.ending, t.took = true, e, time.Since(t.started) })
	if t.Keeps() {
		t.size = t.footprint()
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	if t.Keeps() {
		j.keep(t)
	}
	f := j.recordOf(t.key)
	if f.timer = WhyRecheck; e.Next == e.Verdict.Retry && e.Verdict.State != outcome.Progressing {
		f.timer = WhyRetry
	}
	if e.Counted {
		j.count(f, e.Verdict)
		j.closeWhere(t.key, func(d *finding) bool { return d.stale })
		f.ignored = nil
	} else {
		j.retire(t.key, f)
	}
}

// count updates the census as the conditions were updated.
func (j *Journal) count(f *keyRecord, v outcome.Verdict) {
	switch {
	case v.State != outcome.Conflict:
		j.setState(f, v.State, v.Reason)
	case !v.Quiet() || f.state == "":
		j.setState(f, outcome.Progressing, v.Reason)
	}
}

// footprint estimates the memory that keeping the trace holds on to.
func (t *Trace) footprint() int {
	const text, pinnedBase = 200, 1024 // names, and the share of a compression base that an old entry may keep alive
	entries := func(c cache.Change) (size int) {
		for _, e := range []*store.Entry{c.Old, c.New} {
			if e != nil {
				size += e.Size() + pinnedBase
			}
		}
		return size
	}
	size := int(unsafe.Sizeof(Trace{})) + text + len(t.ending.Verdict.Message) + t.ending.Secrets.Size()
	size += cap(t.wakes)*int(unsafe.Sizeof(Wake{})) + cap(t.reads)*int(unsafe.Sizeof(Dependency{})) + cap(t.writes)*int(unsafe.Sizeof(Written{}))
	for _, w := range t.wakes {
		size += entries(w.Change)
	}
	for _, r := range t.reads {
		size += text + len(r.Query) + len(r.Error)
	}
	for _, w := range t.writes {
		size += text + len(w.Error) + entries(w.Effect) + len(w.Fields)*(text+2*maxValue)
	}
	return size
}
