package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/engine/track"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

const (
	mapperWorkers = 2
	// mapperPatience is how long a worker waits for one object's calls before it leaves them running and takes the next.
	mapperPatience = 100 * time.Millisecond
	// maxWaiting is how many changes to one object wait apart. Further ones are merged.
	maxWaiting = 16
	// retryOutdated is how long a version that the object no longer has is retried. Nobody can mend that one.
	retryOutdated = 30 * time.Second
)

// An eventMapper takes changes off the watch, and passes them through a user's Filter,
// Map or view to a runner. Those may be slow or fail, and must hold up neither the watch nor
// another object. An object has one call at a time, so one that hangs costs one goroutine.
type eventMapper struct {
	runner  *Runner
	kind    schema.GroupVersionKind // of a Watch
	why     explain.Why
	keys    keysFunc
	timeout time.Duration // of one call of keys
	// giveUp wakes every key that a change might concern. It may be called under a store's lock.
	giveUp func(event)
	queue  *queue.Queue[object.Key]

	mu       sync.Mutex
	waiting  map[object.Key][]event
	failures map[object.Key]int
	stuck    map[object.Key]bool // its call has outlasted its context
}

// A keysFunc returns the keys that c wakes. It adds the objects it looks at to secrets.
type keysFunc func(ctx context.Context, c event, secrets *redact.Values) ([]object.Key, error)

type event struct {
	cache.Change
	at     time.Time
	merged bool // it spans several changes, so no filter can rule it out

	// These are set for views.
	candidates []track.Candidate
	update     cache.Update
}

func newEventMapper(r *Runner, why explain.Why, giveUp func(event), keys keysFunc) *eventMapper {
	return &eventMapper{
		runner: r, why: why, keys: keys, timeout: r.Timeout, giveUp: giveUp, queue: queue.New[object.Key](),
		waiting: map[object.Key][]event{}, failures: map[object.Key]int{}, stuck: map[object.Key]bool{},
	}
}

func (m *eventMapper) offer(c event) {
	if !m.enqueue(c) {
		m.giveUp(c)
	}
}

// enqueue refuses a change to an object whose call is stuck, and one that would lose its candidates in a merge.
func (m *eventMapper) enqueue(c event) bool {
	key := c.Entry().Key()
	m.mu.Lock()
	defer m.mu.Unlock()
	waiting := m.waiting[key]
	if m.stuck[key] || len(waiting) >= maxWaiting && c.candidates != nil {
		return false
	}
	if c.at = time.Now(); len(waiting) < maxWaiting {
		m.waiting[key] = append(waiting, c)
	} else if last := &waiting[len(waiting)-1]; c.New != nil || last.Old != nil {
		last.New, last.merged = c.New, true
	}
	m.queue.Add(key, laneOf(c.Change))
	return true
}

// work maps changes until the queue is closed.
func (m *eventMapper) work(ctx context.Context, group *WorkerGroup) {
	for key, _, ok := m.queue.Get(); ok; key, _, ok = m.queue.Get() {
		done := make(chan struct{})
		group.Go("", func() {
			defer close(done)
			m.process(ctx, key)
		})
		select {
		case <-done:
		case <-time.After(mapperPatience):
		}
	}
}

// process delivers the changes that wait for key, which it has taken from the queue.
func (m *eventMapper) process(ctx context.Context, key object.Key) {
	m.mu.Lock()
	changes := m.waiting[key]
	delete(m.waiting, key)
	m.mu.Unlock()

	var failed []event
	for i, c := range changes {
		stuck, err := m.deliver(ctx, c)
		if stuck != nil {
			m.abandon(key, append(failed, changes[i:]...), stuck)
			return
		}
		if err != nil {
			failed = append(failed, m.toRetry(c)...)
		}
	}
	m.retry(key, failed)
	m.queue.Done(key)
}

// deliver wakes the keys for c. With an error, those may not be all of them.
func (m *eventMapper) deliver(ctx context.Context, c event) (stuck <-chan struct{}, err error) {
	ctx, cancel := context.WithTimeout(ctx, m.timeout)
	defer cancel()
	secrets := m.runner.Operator.Secrets.NewValues()
	stuck, err = outcome.Guard(ctx, func() error {
		keys, err := m.keys(redact.NewContext(ctx, secrets), c, secrets)
		for _, key := range keys {
			m.runner.add(key, m.why, c.Change)
		}
		return err
	})
	if err != nil {
		message := "A Watch's Map failed; will try again"
		if stuck != nil {
			message = "A Filter, Map or view hangs; until it returns, each change to its object wakes all keys that it could"
		}
		m.runner.Log.Error(message, "kind", c.Kind.Kind, "object", object.KeyText(c.Entry().Key()), outcome.LogAttr(err, secrets.Text))
	}
	return stuck, err
}

// toRetry returns what is to be tried again of a change that failed, if anything is.
func (m *eventMapper) toRetry(c event) []event {
	now, _ := c.Store.Get(c.Entry().Key())
	current := c.New != nil && c.New == now
	if time.Since(c.at) < retryOutdated || current && c.Old == nil {
		return []event{c}
	}
	if m.giveUp(c); !current {
		return nil
	}
	c.Old = nil
	return []event{c}
}

// abandon gives up on key's changes, and on further ones until its call has returned.
func (m *eventMapper) abandon(key object.Key, changes []event, stuck <-chan struct{}) {
	m.mu.Lock()
	changes = append(changes, m.waiting[key]...)
	m.stuck[key] = true
	delete(m.waiting, key)
	delete(m.failures, key)
	m.mu.Unlock()
	for _, c := range changes {
		m.giveUp(c)
	}
	go func() { // a shutdown does not wait for it
		<-stuck
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.stuck, key)
		m.queue.Done(key)
	}()
}

func (m *eventMapper) retry(key object.Key, failed []event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(failed) == 0 {
		delete(m.failures, key)
		return
	}
	// The oldest says whom the object used to concern, and the newest whom it does now.
	waiting := append(failed, m.waiting[key]...)
	if excess := len(waiting) - maxWaiting; excess > 0 {
		waiting = slices.Delete(waiting, 1, 1+excess)
	}
	m.waiting[key] = waiting
	m.queue.AddAfter(key, backoff.Delay(m.failures[key], m.runner.MaxBackoff))
	m.failures[key]++
}
