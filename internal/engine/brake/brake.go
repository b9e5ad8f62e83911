// Package brake recognises keys that loop, and slows them down.
//
// It sees what woke each pass and what the pass wrote. A symptom that recurs often
// enough is diagnosed, and from then on the changes that keep the loop going wake the
// key after a delay. Two rules keep that safe:
//
//   - A wake is only ever delayed, by at most maxDelay. None is dropped.
//   - Only a change that is part of a diagnosed loop is delayed. Any other, such
//     as a user's edit, runs the key at once.
package brake

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/observe/diff"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// How much of one pass is looked at.
const (
	maxWakes  = 8
	maxWrites = 50
)

// A Brake serves one controller or task. It is safe for concurrent use.
type Brake struct {
	controller string
	kind       schema.GroupVersionKind
	log        *WriteLog

	// mu is taken under a store's lock, so nothing takes another lock or decodes an object while it holds mu.
	mu      sync.Mutex
	pending map[object.Key]*causes  // of keys that wait for a pass
	history map[object.Key]*history // of keys with recent symptoms; a stored value is never changed
}

// causes is what has woken a key since its last pass began.
type causes struct {
	Wakes     []explain.Wake
	MoreWakes int            // how many did not fit in Wakes
	deletions []cache.Change // of child Jobs and Pods
}

// New returns the brake of a controller of kind, which is empty for a task.
func New(controller string, kind schema.GroupVersionKind, log *WriteLog) *Brake {
	return &Brake{controller: controller, kind: kind, log: log, pending: map[object.Key]*causes{}, history: map[object.Key]*history{}}
}

// Woken notes why key is to run; c may be zero. It returns how long the key should wait.
func (b *Brake) Woken(key object.Key, why explain.Why, c cache.Change) time.Duration {
	if c.Initial {
		why, c = explain.WhyStart, cache.Change{}
	}
	b.mu.Lock()
	if b.pending[key] == nil {
		b.pending[key] = &causes{}
	}
	b.pending[key].add(why, c)
	h := b.history[key]
	b.mu.Unlock()
	if h == nil || c.Entry() == nil {
		return 0
	}
	return b.delay(key, h, c)
}

func (p *causes) add(why explain.Why, c cache.Change) {
	if why == explain.WhyChild && startsDeletingRun(c) && len(p.deletions) < maxStreaks {
		p.deletions = append(p.deletions, c)
	}
	isRepeat := func(w explain.Wake) bool { return w.Change.Change == c.Change && (c.Entry() != nil || w.Why == why) }
	switch {
	case slices.ContainsFunc(p.Wakes, isRepeat):
	case len(p.Wakes) == maxWakes:
		p.MoreWakes++
	default:
		p.Wakes = append(p.Wakes, explain.Wake{Why: why, At: time.Now(), Change: c})
	}
}

// delay is zero unless c continues a diagnosed loop: it is a deletion, a write of this
// process, or the other party's same edit again. Deleting the key's own object never waits.
func (b *Brake) delay(key object.Key, h *history, c cache.Change) time.Duration {
	delay, rivals := h.delayFor(c)
	ownObject := explain.RefOf(c) == explain.RefTo(b.kind, key)
	if delay == 0 || ownObject && isDeletion(c) {
		return 0
	}
	if _, ours := b.log.writerOf(c); ours || c.New == nil || isRun(c.Kind) && c.New.Terminating() {
		return delay
	}
	if e := diff.Of(c); slices.ContainsFunc(rivals, func(r rival) bool { return r.repeatedBy(e, ownObject) }) {
		return delay
	}
	return 0
}

func isDeletion(c cache.Change) bool {
	return c.New == nil || c.New.Terminating() && c.Old != nil && !c.Old.Terminating()
}

// Forget drops all that is known of an idle key.
func (b *Brake) Forget(key object.Key) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.pending, key)
	delete(b.history, key)
}

// A Pass is what the brake sees of one pass. A key has one at a time.
type Pass struct {
	causes
	brake *Brake
	key   object.Key
	link  *link

	mu     sync.Mutex
	writes []explain.Written // those that took effect
	ended  bool
}

// Begin starts a pass, which takes over the key's wakes.
func (b *Brake) Begin(key object.Key) *Pass {
	p := &Pass{brake: b, key: key}
	b.mu.Lock()
	if pending := b.pending[key]; pending != nil {
		p.causes = *pending
	}
	delete(b.pending, key)
	b.mu.Unlock()
	p.link = b.log.follow(actor{b.controller, key}, p.Wakes)
	return p
}

// Writing notes that a write is about to be sent, since its event may come before its reply.
// Call Wrote afterwards.
func (p *Pass) Writing(target explain.Ref) { p.brake.log.begin(target, p.link) }

// Wrote notes how a write ended.
func (p *Pass) Wrote(w explain.Written) {
	p.brake.log.end(w, p.link)
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended && w.TookEffect() && len(p.writes) < maxWrites {
		p.writes = append(p.writes, w)
	}
}

// End returns the loops that the pass continued, and those that are over. Their messages may
// hold secrets. Unless the key still stands for something that is managed, its history is dropped.
func (p *Pass) End(state outcome.State, managed bool) (found, over []explain.Finding) {
	p.mu.Lock()
	p.ended = true
	p.mu.Unlock()

	b := p.brake
	b.mu.Lock()
	h := b.history[p.key].clone()
	b.mu.Unlock()
	if managed {
		symptoms := p.symptoms(p.reruns(&h))
		over = h.expire(p, state, symptoms)
		found = h.add(b.controller, symptoms)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if managed && len(h.streaks)+len(h.deletedRuns) > 0 {
		b.history[p.key] = &h
	} else {
		delete(b.history, p.key)
	}
	return found, over
}
