package settle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/apply"
	"github.com/settle-k8s/settle/internal/outcome"
	"github.com/settle-k8s/settle/internal/queue"
	"github.com/settle-k8s/settle/internal/track"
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
	kind            schema.GroupVersionKind
	owns            []schema.GroupVersionKind
	filter          *relay
	finalizer       string
	applier         apply.Manager
	notesDepartures bool

	queue   *queue.Queue[Key]
	tracker *track.Tracker
	passes  atomic.Uint64

	// What one pass leaves for the next. A key that is well has no entries.
	mu         sync.Mutex
	history    map[Key]outcome.History
	unanswered map[Key][]unansweredCreate
	departed   map[Key]struct{}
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
		queue: queue.New[Key](), tracker: track.New(),
		history: map[Key]outcome.History{}, unanswered: map[Key][]unansweredCreate{}, departed: map[Key]struct{}{},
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

// start begins the watches and the workers. ctx is the parent of every pass's.
func (r *runner) start(ctx context.Context, running *crew) {
	if r.isTask() {
		r.add(Key{}, queue.Background)
	} else {
		r.m.cache.Watch(r.kind)
	}
	for _, kind := range r.owns {
		r.m.cache.Watch(kind)
	}
	for _, relay := range r.allRelays() {
		r.m.cache.Watch(relay.kind)
		for range relayWorkers {
			running.start("", func() { relay.work(ctx) })
		}
	}
	for range r.workers {
		running.start("", func() {
			for key, _, ok := r.queue.Get(); ok; key, _, ok = r.queue.Get() {
				r.run(ctx, key, running)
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
func (r *runner) observe(c track.Change) {
	var links track.Link
	if c.Kind == r.kind {
		links |= track.Self
		if r.notesDepartures && c.Old != nil && (c.New == nil || c.New.UID() != c.Old.UID()) {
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
		if w.Link == track.Self && r.filter != nil && canBeFiltered(w.Change) {
			r.filter.offer(w.Change)
		} else {
			r.add(w.Key, laneOf(w.Change))
		}
	}
}

func laneOf(c track.Change) queue.Lane {
	if c.Initial {
		return queue.Background
	}
	return queue.Fresh
}

func (r *runner) add(key Key, lane queue.Lane) {
	if r.isTask() {
		key = Key{}
	}
	r.queue.Add(key, lane)
}

// run makes one pass, and schedules the next.
func (r *runner) run(ctx context.Context, key Key, running *crew) {
	p := &Pass{m: r.m, runner: r, key: key, id: r.passes.Add(1), run: r.tracker.Begin(key), named: map[objectID]sighting{}}
	v := r.job(ctx, p)
	p.end()

	r.mu.Lock()
	if delete(r.history, key); v.History != (outcome.History{}) {
		r.history[key] = v.History
	}
	r.mu.Unlock()
	r.wake(p.run.End())
	recheck, _ := p.requests()
	r.queue.AddAfter(key, min(v.Retry, recheck))
	if v.State == outcome.Conflict && v.Retry == 0 {
		r.queue.Add(key, queue.Fresh)
	}

	if p.stuck == nil {
		r.queue.Done(key)
		return
	}
	// The worker moves on. The key stays taken, so that it never runs twice at once.
	running.start("", func() {
		<-p.stuck
		p.Logger().Info("The stuck pass has returned")
		r.queue.Done(key)
	})
}

// judge returns the verdict on a result of p, and logs it.
func (p *Pass) judge(result error) outcome.Verdict {
	r := p.runner
	r.mu.Lock()
	history := r.history[p.key]
	r.mu.Unlock()
	v := outcome.Judge(result, history, r.maxBackoff)
	v.Message = p.secrets.Text(v.Message)
	level := slog.LevelDebug
	switch {
	case v.State == outcome.Degraded:
		level = slog.LevelError
	case v.History.Failures > 0 && !v.Quiet():
		level = slog.LevelWarn
	}
	if ctx := context.Background(); result != nil && r.log.Enabled(ctx, level) {
		p.Logger().Log(ctx, level, "The pass did not end Ready", "state", v.State, "reason", v.Reason, redactedError(result, &p.secrets))
	}
	return v
}

func (r *runner) remember(key Key, create unansweredCreate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unanswered[key] = append(r.unanswered[key], create)
}

// settleUnanswered learns the outcome of the creates that the key's last pass could not.
func (r *runner) settleUnanswered(ctx context.Context, p *Pass) error {
	r.mu.Lock()
	creates := r.unanswered[p.key]
	delete(r.unanswered, p.key)
	r.mu.Unlock()
	for i, create := range creates {
		if err := create.settle(ctx, p); err != nil {
			for _, left := range creates[i:] {
				r.remember(p.key, left)
			}
			return fmt.Errorf("resending a create whose reply was lost: %w", err)
		}
	}
	return nil
}

func (r *runner) noteDeparture(key Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.departed[key] = struct{}{}
}

func (r *runner) takeDeparture(key Key) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, departed := r.departed[key]
	delete(r.departed, key)
	return departed
}
