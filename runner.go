package settle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/apply"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/engine/track"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/metrics"
)

const (
	defaultTimeout    = 2 * time.Minute
	defaultMaxBackoff = 20 * time.Second
)

// A runner turns changes into passes, for one controller or task.
type runner struct {
	m          *Manager
	name       string
	log        *slog.Logger
	workers    int
	timeout    time.Duration
	maxBackoff time.Duration
	job        func(context.Context, *Pass) outcome.Verdict
	relays     []*relay
	readOnly   bool

	// These are a controller's. A task leaves them zero.
	kind      schema.GroupVersionKind
	owns      []schema.GroupVersionKind
	filter    *relay
	finalizer string
	applier   apply.Manager
	gone      func(context.Context, Key) error

	queue   *queue.Queue[Key]
	tracker *track.Tracker
	passes  atomic.Uint64
	*memory

	// These are set when it is registered.
	journal *explain.Journal
	metrics *metrics.Controller
}

func newRunner(m *Manager, name string, timeout, maxBackoff time.Duration) (*runner, error) {
	if err := checkName("its Name", name); err != nil {
		return nil, err
	}
	if timeout < 0 || maxBackoff < 0 {
		return nil, errors.New("its Timeout and MaxBackoff cannot be negative; leave them zero for the defaults")
	}
	return &runner{
		m: m, name: name, log: m.opts.Logger.With("controller", name),
		timeout: cmp.Or(timeout, defaultTimeout), maxBackoff: cmp.Or(maxBackoff, defaultMaxBackoff),
		queue: queue.New[Key](), tracker: track.New(), memory: newMemory(),
	}, nil
}

// watch adds the relays for watches. It comes last, once the runner knows its kind.
func (r *runner) watch(watches []Watcher) error {
	for i, w := range watches {
		if w == nil {
			return fmt.Errorf("in Watches[%d]: it is nil; remove it", i)
		}
		relay, err := w.relay(r)
		if err != nil {
			return fmt.Errorf("in Watches[%d]: %w", i, err)
		}
		r.relays = append(r.relays, relay)
	}
	return nil
}

func (r *runner) isTask() bool { return r.kind.Empty() }

func (r *runner) describe(key Key) string {
	if r.isTask() {
		return "task " + r.name
	}
	return fmt.Sprintf("the pass of controller %s for %s", r.name, keyText(key))
}

func (r *runner) allRelays() []*relay {
	if r.filter == nil {
		return r.relays
	}
	return append(slices.Clip(r.relays), r.filter)
}

// declaredKinds returns the kinds that are watched from the start.
func (r *runner) declaredKinds() []schema.GroupVersionKind {
	kinds := slices.Clone(r.owns)
	if !r.isTask() {
		kinds = append(kinds, r.kind)
	}
	for _, relay := range r.relays {
		kinds = append(kinds, relay.kind)
	}
	return kinds
}

// start begins the watches and the workers. ctx is the parent of every pass's.
func (r *runner) start(ctx context.Context, running *crew) {
	if r.isTask() {
		r.addAtStart(Key{})
	}
	for _, kind := range r.declaredKinds() {
		r.m.cache.Watch(kind)
	}
	for _, relay := range r.allRelays() {
		for range relayWorkers {
			running.start("", func() { relay.work(ctx) })
		}
	}
	for range r.workers {
		running.start("", func() {
			for key, waited, ok := r.queue.Get(); ok; key, waited, ok = r.queue.Get() {
				r.run(ctx, key, waited, running)
			}
		})
	}
}

// stop lets the workers end once their passes have.
func (r *runner) stop() {
	r.queue.Close()
	for _, relay := range r.allRelays() {
		relay.queue.Close()
	}
}

// observe is called under a store's lock, so it runs none of the user's code.
func (r *runner) observe(c cache.Change) {
	var links track.Link
	if c.Kind == r.kind {
		links |= track.Self
		if r.gone != nil && c.Old != nil && (c.New == nil || c.New.UID() != c.Old.UID()) {
			r.noteDeparture(c.Old.Key())
		}
	}
	if slices.Contains(r.owns, c.Kind) {
		links |= track.Child
	}
	r.wake(r.tracker.Observe(c, links))
	for _, relay := range r.relays {
		if relay.kind == c.Kind {
			relay.offer(c)
		}
	}
}

func (r *runner) wake(wakes []track.Wake) {
	for _, w := range wakes {
		switch {
		case w.Link == track.Self && r.filter != nil && canBeFiltered(w.Change):
			r.filter.offer(w.Change)
		case w.Link == track.Self:
			r.add(w.Key, explain.WhySelf, w.Change)
		case w.Link == track.Child:
			r.add(w.Key, explain.WhyChild, w.Change)
		case w.Change.Entry() == nil && !w.Change.Kind.Empty():
			r.add(w.Key, explain.WhyRecovered, w.Change)
		default:
			r.add(w.Key, explain.WhyRead, w.Change)
		}
	}
}

func laneOf(c cache.Change) queue.Lane {
	if c.Initial {
		return queue.Background
	}
	return queue.Fresh
}

// add queues key because of c, which is zero if no change is to blame.
func (r *runner) add(key Key, why explain.Why, c cache.Change) {
	if r.isTask() {
		key = Key{}
	}
	if delay := r.journal.Woken(key, why, c); delay > 0 {
		r.queue.AddAfter(key, delay)
	} else {
		r.queue.Add(key, laneOf(c))
	}
}

func (r *runner) addAtStart(key Key) {
	r.add(key, explain.WhyStart, cache.Change{Change: store.Change{Initial: true}})
}
