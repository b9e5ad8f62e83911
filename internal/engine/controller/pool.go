package controller

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/wait"
	"github.com/settle-k8s/settle/internal/engine/queue"
)

const (
	// A turn keeps its slot for this long into a wait, so that with a healthy cluster none gives it up.
	cachePatience = 2 * time.Second // counted from when the store became unreadable
	replyPatience = time.Second
	// minPatience paces the turns that run into a wait which is already old.
	minPatience = 20 * time.Millisecond
	// maxSuspended bounds the memory of the turns that wait for a cache.
	maxSuspended = 256
	// resumePatience is how long a turn waits to get a slot back. Those that have one may be
	// waiting for a mutex of the user's that it holds.
	resumePatience = 5 * time.Second
	// postponement is when a postponed key runs again, unless the cache wakes it first.
	postponement = 5 * time.Second
)

// A pool runs the keys of a queue, each turn in one of a fixed number of slots.
//
// A turn that waits long for a cluster is suspended: it gives up its slot, a new goroutine takes
// its worker's place, and it takes a slot again before it goes on. Where a wait for a cache cannot
// be suspended, the turn is postponed: its context ends, and its key is queued again.
//
// A pool of one never suspends, since its user may rely on turns not overlapping.
type pool struct {
	queue     *queue.Queue[object.Key]
	slots     chan struct{} // has an element for each that is taken
	suspended atomic.Int64  // turns that have been suspended, and have not ended
}

func newPool(q *queue.Queue[object.Key], size int) *pool {
	return &pool{queue: q, slots: make(chan struct{}, size)}
}

// start calls run for each key of the queue, until that is closed.
func (p *pool) start(ctx context.Context, group *WorkerGroup, run func(ctx context.Context, key object.Key, waited time.Duration)) {
	var addWorker func()
	addWorker = func() {
		group.Go("", func() {
			for key, waited, ok := p.queue.Get(); ok; key, waited, ok = p.queue.Get() {
				p.slots <- struct{}{}
				ctx, cancel := context.WithCancelCause(ctx)
				t := &turn{pool: p, key: key, cancel: cancel, addWorker: addWorker, hasSlot: true}
				run(wait.With(ctx, t), key, waited)
				if replaced := t.end(); replaced {
					return
				}
			}
		})
	}
	for range cap(p.slots) {
		addWorker()
	}
}

// A turn is one run of a key. Several of its goroutines may wait at once.
type turn struct {
	pool      *pool
	key       object.Key
	cancel    context.CancelCauseFunc
	addWorker func()

	mu        sync.Mutex
	hasSlot   bool
	replaced  bool // another goroutine has taken its worker's place
	ended     bool
	postponed bool
	delay     time.Duration // before a postponed key runs again
}

var _ wait.Observer = (*turn)(nil)

func (t *turn) ForCache(ctx context.Context, since time.Time) (done func()) {
	makeWay := func() bool {
		switch {
		case cap(t.pool.slots) > 1 && (t.replaced || t.pool.suspended.Load() < maxSuspended):
			t.suspendLocked()
		case t.pool.queue.Waiting() == 0:
			return false
		default:
			t.postponeLocked(postponement)
		}
		return true
	}
	return t.during(max(cachePatience-time.Since(since), minPatience), makeWay, func() {
		if !t.resume(ctx) {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.postponeLocked(0)
		}
	})
}

// ForReply never postpones, or a request that is always slow would never be answered. Nor does it
// need maxSuspended, since each slot yields at most one such turn in each replyPatience.
func (t *turn) ForReply(ctx context.Context) (done func()) {
	if cap(t.pool.slots) == 1 {
		return func() {}
	}
	return t.during(replyPatience, func() bool { t.suspendLocked(); return true }, func() { t.resume(ctx) })
}

// during calls makeWay, under t.mu, once a wait has lasted for patience, and again until it
// succeeds. In that case the function that ends the wait calls resume.
func (t *turn) during(patience time.Duration, makeWay func() bool, resume func()) (done func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var over, madeWay bool
	var timer *time.Timer
	timer = time.AfterFunc(patience, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if over || t.ended {
			return
		}
		if madeWay = makeWay(); !madeWay {
			timer.Reset(replyPatience)
		}
	})
	return func() {
		t.mu.Lock()
		over = true
		timer.Stop()
		t.mu.Unlock()
		if madeWay {
			resume()
		}
	}
}

func (t *turn) suspendLocked() {
	t.releaseLocked()
	if !t.replaced {
		t.replaced = true
		t.pool.suspended.Add(1)
		t.addWorker()
	}
}

func (t *turn) postponeLocked(delay time.Duration) {
	t.postponed, t.delay = true, delay
	t.cancel(wait.ErrPostponed)
}

func (t *turn) releaseLocked() {
	if t.hasSlot {
		t.hasSlot = false
		<-t.pool.slots
	}
}

// resume takes a slot again, unless ctx ends first. It returns false if none came free in time.
func (t *turn) resume(ctx context.Context) bool {
	t.mu.Lock()
	needless := t.hasSlot || t.ended
	t.mu.Unlock()
	if needless {
		return true
	}
	select {
	case <-ctx.Done():
		return true
	case <-time.After(resumePatience):
		return false
	case t.pool.slots <- struct{}{}:
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hasSlot || t.ended {
		<-t.pool.slots
	} else {
		t.hasSlot = true
	}
	return true
}

// end frees the slot, and reports whether the turn's worker has been replaced.
func (t *turn) end() (replaced bool) {
	t.cancel(nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
	t.releaseLocked()
	if t.postponed {
		t.pool.queue.AddAfter(t.key, t.delay)
	}
	if t.replaced {
		t.pool.suspended.Add(-1)
	}
	return t.replaced
}
