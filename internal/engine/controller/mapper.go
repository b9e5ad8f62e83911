package controller

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

const (
	mapperWorkers = 2
	// maxWaiting is how many changes to one object wait apart. Further ones are merged.
	maxWaiting = 16
)

// An eventMapper takes changes off the watch, and passes them through a user's Filter
// or Map to a runner. Those may be slow or fail, and must not hold up the watch.
type eventMapper struct {
	runner *Runner
	kind   schema.GroupVersionKind
	why    explain.Why
	keys   keysFunc
	queue  *queue.Queue[object.Key]

	mu       sync.Mutex
	waiting  map[object.Key][]event
	failures map[object.Key]int
}

// A keysFunc returns the keys that c wakes. It adds the objects it looks at to secrets.
type keysFunc func(ctx context.Context, c event, secrets *redact.Values) ([]object.Key, error)

type event struct {
	cache.Change
	merged bool // it spans several changes, so no filter can rule it out
}

func newEventMapper(r *Runner, kind schema.GroupVersionKind, why explain.Why, keys keysFunc) *eventMapper {
	return &eventMapper{runner: r, kind: kind, why: why, keys: keys, queue: queue.New[object.Key](), waiting: map[object.Key][]event{}, failures: map[object.Key]int{}}
}

func (m *eventMapper) offer(c cache.Change) {
	key := c.Entry().Key()
	m.mu.Lock()
	defer m.mu.Unlock()
	if waiting := m.waiting[key]; len(waiting) < maxWaiting {
		m.waiting[key] = append(waiting, event{Change: c})
	} else if last := &waiting[len(waiting)-1]; c.New != nil || last.Old != nil {
		last.New, last.merged = c.New, true
	}
	m.queue.Add(key, laneOf(c))
}

// work maps changes until the queue is closed.
func (m *eventMapper) work(ctx context.Context) {
	for key, _, ok := m.queue.Get(); ok; key, _, ok = m.queue.Get() {
		m.mu.Lock()
		changes := m.waiting[key]
		delete(m.waiting, key)
		m.mu.Unlock()

		var failed []event
		for _, c := range changes {
			if !m.deliver(ctx, c) {
				failed = append(failed, c)
			}
		}
		m.retry(key, failed)
		m.queue.Done(key)
	}
}

// deliver wakes the keys for c, and reports whether those were all of them.
func (m *eventMapper) deliver(ctx context.Context, c event) bool {
	ctx, cancel := context.WithTimeout(ctx, m.runner.Timeout)
	defer cancel()
	secrets := m.runner.Operator.Secrets.NewValues()
	_, err := outcome.Guard(ctx, func() error {
		keys, err := m.keys(redact.NewContext(ctx, secrets), c, secrets)
		for _, key := range keys {
			m.runner.add(key, m.why, c.Change)
		}
		return err
	})
	if err != nil {
		m.runner.Log.Error("A Watch's Map failed; will try again", "kind", m.kind.Kind, "object", object.KeyText(c.Entry().Key()), outcome.LogAttr(err, secrets.Text))
	}
	return err == nil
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
