package settle

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

const (
	relayWorkers = 2
	// maxRelayed is how many changes to one object wait apart. Further ones are merged.
	maxRelayed = 16
)

// A relay takes changes off the watch, and passes them through a user's filter or
// mapper to a runner. Those may be slow or fail, and must not hold up the watch.
type relay struct {
	runner *runner
	kind   schema.GroupVersionKind
	why    explain.Why
	keys   keysFunc
	queue  *queue.Queue[Key]

	mu       sync.Mutex
	waiting  map[Key][]relayed
	failures map[Key]int
}

// A keysFunc returns the keys that c wakes. It adds the objects it looks at to secrets.
type keysFunc func(ctx context.Context, c relayed, secrets *redact.Values) ([]Key, error)

type relayed struct {
	cache.Change
	merged bool // it spans several changes, so no filter can rule it out
}

func newRelay(r *runner, kind schema.GroupVersionKind, why explain.Why, keys keysFunc) *relay {
	return &relay{runner: r, kind: kind, why: why, keys: keys, queue: queue.New[Key](), waiting: map[Key][]relayed{}, failures: map[Key]int{}}
}

func (r *relay) offer(c cache.Change) {
	key := c.Entry().Key()
	r.mu.Lock()
	defer r.mu.Unlock()
	if waiting := r.waiting[key]; len(waiting) < maxRelayed {
		r.waiting[key] = append(waiting, relayed{Change: c})
	} else if last := &waiting[len(waiting)-1]; c.New != nil || last.Old != nil {
		last.New, last.merged = c.New, true
	}
	r.queue.Add(key, laneOf(c))
}

// work relays changes until the queue is closed.
func (r *relay) work(ctx context.Context) {
	for key, _, ok := r.queue.Get(); ok; key, _, ok = r.queue.Get() {
		r.mu.Lock()
		changes := r.waiting[key]
		delete(r.waiting, key)
		r.mu.Unlock()

		var failed []relayed
		for _, c := range changes {
			if !r.relay(ctx, c) {
				failed = append(failed, c)
			}
		}
		r.retry(key, failed)
		r.queue.Done(key)
	}
}

// relay wakes the keys for c, and reports whether those were all of them.
func (r *relay) relay(ctx context.Context, c relayed) bool {
	ctx, cancel := context.WithTimeout(ctx, r.runner.timeout)
	defer cancel()
	var secrets redact.Values
	_, err := outcome.Guard(ctx, func() error {
		keys, err := r.keys(ctx, c, &secrets)
		for _, key := range keys {
			r.runner.add(key, r.why, c.Change)
		}
		return err
	})
	if err != nil {
		r.runner.log.Error("A Watch's Map failed; will try again", "kind", r.kind.Kind, "object", keyText(c.Entry().Key()), redactedError(err, &secrets))
	}
	return err == nil
}

func (r *relay) retry(key Key, failed []relayed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(failed) == 0 {
		delete(r.failures, key)
		return
	}
	// The oldest says whom the object used to concern, and the newest whom it does now.
	waiting := append(failed, r.waiting[key]...)
	if excess := len(waiting) - maxRelayed; excess > 0 {
		waiting = slices.Delete(waiting, 1, 1+excess)
	}
	r.waiting[key] = waiting
	r.queue.AddAfter(key, backoff.Delay(r.failures[key], r.runner.maxBackoff))
	r.failures[key]++
}
