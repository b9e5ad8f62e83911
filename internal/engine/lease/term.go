package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// ErrLost is wrapped by the cause of a term's end.
var ErrLost = errors.New("this replica no longer holds the Lease")

// A Term is one unbroken period of holding a shard. Once over, it stays over.
type Term struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	// wanted ends when the shard should be given up, which is before ctx does.
	wanted     context.Context
	stopWanted context.CancelFunc
	drained    func()
	// working is shared by all terms of the shard, since work can outlast the one that let it in.
	working *atomic.Int64

	mu       sync.Mutex
	deadline time.Time
	timer    *time.Timer
}

func newTerm(deadline time.Time, working *atomic.Int64, drained func()) *Term {
	t := &Term{deadline: deadline, working: working, drained: drained}
	t.ctx, t.cancel = context.WithCancelCause(context.Background())
	t.wanted, t.stopWanted = context.WithCancel(t.ctx)
	t.timer = time.AfterFunc(time.Until(deadline), func() { _ = t.Check() })
	return t
}

// Context ends when the term does.
func (t *Term) Context() context.Context { return t.ctx }

// Wanted ends when the term does, or earlier when work should wind down for a handover.
func (t *Term) Wanted() context.Context { return t.wanted }

// Check returns nil if a write may start now. It reads the clock itself, since
// after a pause of the whole process the timer may not have fired yet.
func (t *Term) Check() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.check()
}

func (t *Term) check() error {
	// The wall clock counts too: the monotonic one stands still while a machine is suspended.
	if now := time.Now(); !now.Before(t.deadline) || now.Round(0).After(t.deadline.Round(0)) {
		t.cancel(fmt.Errorf("%w: it was not renewed in time", ErrLost))
	}
	return context.Cause(t.ctx)
}

// Leave ends the work that Elector.Enter began.
func (t *Term) Leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.working.Add(-1) == 0 && t.wanted.Err() != nil {
		t.drained()
	}
}

func (t *Term) enter() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.check() != nil || t.wanted.Err() != nil {
		return false
	}
	t.working.Add(1)
	return true
}

// drain lets no more work in, and reports whether none is left.
func (t *Term) drain() (idle bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopWanted()
	return t.working.Load() == 0
}

func (t *Term) extend(deadline time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.check() == nil {
		t.deadline = deadline
		t.timer.Reset(time.Until(deadline))
	}
}

func (t *Term) end(why string) {
	t.cancel(fmt.Errorf("%w: %s", ErrLost, why))
	t.timer.Stop()
}
