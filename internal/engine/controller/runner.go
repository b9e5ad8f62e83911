// Package controller turns changes into passes. A Runner queues the keys that a change
// wakes, runs each on one worker at a time, and schedules its next pass.
package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/brake"
	"github.com/settle-k8s/settle/internal/engine/lease"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/pace"
	"github.com/settle-k8s/settle/internal/engine/pass"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/engine/track"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/metrics"
)

const (
	defaultTimeout = 2 * time.Minute
	// DefaultMaxBackoff is the longest wait between failed passes, unless a Config says otherwise.
	DefaultMaxBackoff = 20 * time.Second
)

// Shared is what all runners of one manager share.
type Shared struct {
	Operator *pass.Operator
	Writes   *brake.WriteLog
	Meter    *pace.Meter
	Elector  *lease.Elector // nil without leader election
	Tracer   trace.Tracer   // nil without a provider
}

// Config is what a controller and a task have in common. A zero duration stands for the default.
type Config struct {
	Name                string
	Timeout, MaxBackoff time.Duration
	Watches             []Watch
}

// A job is what a runner's passes do, and what its keys stand for: a controller's objects, or a task.
type job interface {
	run(context.Context, *pass.Pass) outcome.Verdict
	// leave takes the place of a pass for a key that this replica may not run.
	// It calls the user's code through guard.
	leave(ctx context.Context, key object.Key, guard func(context.Context, func() error) error) error

	// start queues the keys that no watch will.
	start(context.Context, *WorkerGroup)
	// keys calls visit with each key that there is.
	keys(visit func(object.Key))
	// keyOf returns the key that runs when key is woken.
	keyOf(key object.Key) object.Key
	shardOf(object.Key) int
	// kinds returns those that are watched from the start, beside the kinds of Watches.
	kinds() []schema.GroupVersionKind
	// observe takes in a change, under a store's lock, and says how it may concern the keys.
	observe(cache.Change) track.Link

	describe(object.Key) string
	targetAt(object.Key) explain.Target
	// answersTo reports whether kind names the job, and returns the key that the asker means.
	answersTo(ctx context.Context, kind string, key object.Key) (object.Key, bool, error)
	addToStory(*explain.Story, object.Key)
}

// A Runner runs one controller or task. It is safe for concurrent use once it is attached.
type Runner struct {
	pass.Controller
	// Kind is that of a controller's objects. A task has none.
	Kind schema.GroupVersionKind

	job     job
	home    *cluster.Cluster
	elector *lease.Elector // nil if its passes need no Lease
	tracer  trace.Tracer
	metrics *metrics.Controller
	pool    *pool
	mappers []*eventMapper // for Watches
	filter  *eventMapper   // for changes to a key's own object; may be nil
	views   *eventMapper   // for reads with Only

	queue   *queue.Queue[object.Key]
	tracker *track.Tracker
	brake   *brake.Brake
	pacer   pace.Pacer
	meter   *pace.Meter
	passes  atomic.Uint64

	moved   chan struct{}   // has an element once shards have moved
	stopped context.Context // ends with Stop
	stop    context.CancelFunc

	mu     sync.Mutex
	memory map[object.Key]*pass.Memory // of idle keys that have any
	// ignored counts the edits that the Filter has dropped since each key's last pass. It has
	// an entry for each object that this replica manages, if there is a Filter.
	ignored map[object.Key]int
}

func newRunner(shared Shared, c Config, kind schema.GroupVersionKind) (*Runner, error) {
	if c.Timeout < 0 || c.MaxBackoff < 0 {
		return nil, errors.New("its Timeout and MaxBackoff cannot be negative; leave them zero for the defaults")
	}
	r := &Runner{
		Controller: pass.Controller{
			Operator: shared.Operator, Name: c.Name, Log: shared.Operator.Log.With("controller", c.Name),
			Timeout: cmp.Or(c.Timeout, defaultTimeout), MaxBackoff: cmp.Or(c.MaxBackoff, DefaultMaxBackoff),
		},
		Kind: kind, brake: brake.New(c.Name, kind, shared.Writes),
		home: shared.Operator.Cluster, elector: shared.Elector, tracer: shared.Tracer, meter: shared.Meter,
		queue: queue.New[object.Key](), tracker: track.New(), memory: map[object.Key]*pass.Memory{}, ignored: map[object.Key]int{},
	}
	r.moved, r.views = make(chan struct{}, 1), r.newViewMapper()
	r.stopped, r.stop = context.WithCancel(context.Background())
	r.Reconnected = func(key object.Key) { r.add(key, explain.WhyCluster, cache.Change{}) }
	for _, w := range c.Watches {
		r.mappers = append(r.mappers, r.newWatchMapper(w))
	}
	return r, nil
}

// Attach gives the runner the places where it records its passes.
func (r *Runner) Attach(recorder *explain.Recorder, all *metrics.Set) {
	r.Journal, r.metrics = recorder.Journal(r.Name, r.Kind), all.Controller(r.Name)
}

func (r *Runner) allMappers() []*eventMapper {
	all := append(slices.Clip(r.mappers), r.views)
	if r.filter != nil {
		all = append(all, r.filter)
	}
	return all
}

// declaredKinds returns the kinds that are watched from the start.
func (r *Runner) declaredKinds() []schema.GroupVersionKind {
	kinds := r.job.kinds()
	for _, m := range r.mappers {
		kinds = append(kinds, m.kind)
	}
	return kinds
}

// Start begins the watches and the workers. ctx is the parent of every pass's.
func (r *Runner) Start(ctx context.Context, group *WorkerGroup) {
	r.job.start(ctx, group)
	for _, kind := range r.declaredKinds() {
		r.home.Cache.Watch(kind)
	}
	for _, m := range r.allMappers() {
		for range mapperWorkers {
			group.Go("", func() { m.work(ctx, group) })
		}
	}
	r.pool.start(ctx, group, func(ctx context.Context, key object.Key, waited time.Duration) { r.run(ctx, key, waited, group) })
}

// Stop lets the workers end once their passes have.
func (r *Runner) Stop() {
	r.stop()
	r.queue.Close()
	for _, m := range r.allMappers() {
		m.queue.Close()
	}
}

// Changed wakes the keys that c concerns. It is called under a store's lock, so it runs none of the user's code.
func (r *Runner) Changed(c cache.Change) {
	wakes, candidates := r.tracker.Observe(c, r.job.observe(c))
	if r.wake(wakes); candidates != nil {
		r.views.offer(event{Change: c, candidates: candidates, update: c.Update()})
	}
	for _, m := range r.mappers {
		if m.kind == c.Kind && c.Cache == r.home.Cache {
			m.offer(event{Change: c})
		}
	}
}

// Recovered wakes the keys that failed to read kind.
func (r *Runner) Recovered(c *cluster.Cluster, kind schema.GroupVersionKind) {
	r.resolveForbidden(c, kind)
	r.wake(r.tracker.Recovered(c.Cache, kind))
}

// Redefined wakes the keys that read kind.
func (r *Runner) Redefined(c *cluster.Cluster, kind schema.GroupVersionKind) {
	r.wake(r.tracker.Redefined(c.Cache, kind))
}

// Left wakes the keys that read a kind in a namespace that is no longer cached. Those
// in that namespace run too, to be forgotten.
func (r *Runner) Left(d cache.Departure) {
	keys := r.tracker.Readers(d.Cache, d.Kind, d.Namespace)
	if d.Kind == r.Kind {
		keys = append(keys, d.Keys...)
	}
	for _, key := range keys {
		r.add(key, explain.WhyNamespace, cache.Change{Change: store.Change{Initial: true}})
	}
}

// Moved queues each key of shards that were taken or lost. The first are run,
// since nothing is known of what happened to them, and the second forgotten.
func (r *Runner) Moved(shards []int) {
	if r.elector == nil {
		return
	}
	select {
	case r.moved <- struct{}{}:
	default:
	}
	r.Journal.Resolve(object.Key{}, explain.ChangeIgnored, vacancy())
	r.job.keys(func(key object.Key) {
		if slices.Contains(shards, r.job.shardOf(key)) {
			r.addAtStart(key)
		}
	})
}

// Wake runs key as soon as a worker is free.
func (r *Runner) Wake(key object.Key) { r.add(key, explain.WhyWake, cache.Change{}) }

func (r *Runner) wake(wakes []track.Wake) {
	for _, w := range wakes {
		switch {
		case w.Link == track.Self && r.filter != nil && canBeFiltered(w.Change):
			r.filter.offer(event{Change: w.Change})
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
func (r *Runner) add(key object.Key, why explain.Why, c cache.Change) {
	key = r.job.keyOf(key)
	if delay := max(r.brake.Woken(key, why, c), r.pacer.Woken(key, c, why == explain.WhySelf)); delay > 0 {
		r.queue.AddAfter(key, delay)
	} else {
		r.queue.Add(key, laneOf(c))
	}
}

func (r *Runner) addAtStart(key object.Key) {
	r.add(key, explain.WhyStart, cache.Change{Change: store.Change{Initial: true}})
}
