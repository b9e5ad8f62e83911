package settle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/cache"
	"github.com/settle-k8s/settle/internal/events"
	"github.com/settle-k8s/settle/internal/outcome"
	"github.com/settle-k8s/settle/internal/queue"
	"github.com/settle-k8s/settle/internal/store"
	"github.com/settle-k8s/settle/internal/track"
	"github.com/settle-k8s/settle/internal/wire"
)

const (
	// connectAttempts and connectTimeout bound Run's first contact with the server.
	connectAttempts = 6
	connectTimeout  = 20 * time.Second
	// cancelGrace is how long Run waits for work that it had to cancel.
	cancelGrace = 3 * time.Second
)

// A Manager runs controllers, tasks and background functions over one shared
// cache. Several managers can share a process; they share nothing else.
type Manager struct {
	opts   Options
	kinds  kinds
	wire   *wire.Client
	cache  *cache.Cache
	events *events.Recorder // set by Run

	mu         sync.Mutex
	started    bool // from then on the lists below do not change
	runners    []*runner
	background []backgroundFunc
}

type backgroundFunc struct {
	name string
	run  func(context.Context) error
}

// NewManager returns a manager for the cluster at cfg, without contacting it.
// It honours all of cfg. If cfg sets no rate limit there is none, and the
// server's own flow control applies.
func NewManager(cfg *rest.Config, opts Options) (*Manager, error) {
	if cfg == nil {
		return nil, errors.New("the *rest.Config is nil; pass one that says where the API server is")
	}
	if err := opts.complete(); err != nil {
		return nil, err
	}
	m := &Manager{opts: opts, kinds: kinds{scheme: opts.Scheme}}
	scope, err := opts.scopes(&m.kinds)
	if err != nil {
		return nil, err
	}
	if m.wire, err = wire.New(cfg, opts.Logger); err != nil {
		return nil, err
	}
	m.cache = cache.New(cache.Config{
		Client: m.wire, Scheme: opts.Scheme, Log: opts.Logger, Hot: store.NewHotSet(opts.HotSetBytes),
		Scope: scope, Observe: m.observe, Recovered: m.recovered,
	})
	return m, nil
}

// Client returns a client that reads from the manager's cache.
func (m *Manager) Client() *Client { return &Client{m} }

// Go has Run call f in a goroutine of its own, with a context that ends at
// shutdown. If f returns an error or panics before then, the manager shuts down
// and Run returns that error. Call Go before Run.
func (m *Manager) Go(name string, f func(ctx context.Context) error) error {
	if f == nil {
		return fmt.Errorf("background function %q is nil; pass one", name)
	}
	return m.beforeRun(name, func() error {
		m.background = append(m.background, backgroundFunc{name, f})
		return nil
	})
}

// Wake runs key in the named controller as soon as it can. It is for news from
// outside the cluster, such as a callback or a poller. It never blocks, and may
// be called from any goroutine at any time. A task's key is the zero Key.
func (m *Manager) Wake(controller string, key Key) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.runner(controller)
	if r == nil {
		return fmt.Errorf("no controller or task is named %q; pass the Name that it was registered with", controller)
	}
	r.add(key, queue.Fresh)
	return nil
}

// Run runs everything that was registered until ctx ends, and can be called once.
//
// It fails if it cannot reach the server at first, but rides out later outages.
// When ctx ends it starts no more passes and gives those under way
// Options.ShutdownGrace to finish. It then cancels them, and names any that
// still run in its error. After a clean shutdown it returns nil.
func (m *Manager) Run(ctx context.Context) error {
	if err := m.beforeRun("Run", func() error { m.started = true; return nil }); err != nil {
		return errors.New("this manager has run before; make a new one with NewManager")
	}
	defer m.wire.Close()
	if err := m.connect(ctx); err != nil || ctx.Err() != nil {
		return err
	}

	// Work outlives ctx by the grace period, and the cache outlives work.
	work, cancelWork := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancelWork(nil)
	ctx, shutDown := context.WithCancelCause(ctx)
	defer shutDown(nil)
	m.events = events.Start(work, m.wire, m.opts.Name, m.opts.Logger)
	m.cache.Start()
	defer m.cache.Stop()

	var running crew
	for _, r := range m.runners {
		r.start(work, &running)
	}
	failures := make(chan error, len(m.background))
	for _, f := range m.background {
		running.start(f.name, func() {
			if err := outcome.Recover(func() error { return f.run(ctx) }); err != nil && (ctx.Err() == nil || !errors.Is(err, ctx.Err())) {
				failures <- fmt.Errorf("%s: %w", f.name, err)
				shutDown(nil)
			}
		})
	}

	<-ctx.Done()
	for _, r := range m.runners {
		r.stop()
	}
	var errs []error
	if !running.wait(m.opts.ShutdownGrace) {
		errs = append(errs, fmt.Errorf("cancelled what still ran %v after shutdown began: %s", m.opts.ShutdownGrace, strings.Join(m.unfinished(&running), ", ")))
		cancelWork(errors.New("the manager is shutting down"))
		running.wait(cancelGrace)
	}
	for len(failures) > 0 {
		errs = append(errs, <-failures)
	}
	return errors.Join(errs...)
}

// connect turns a wrong address or credential into an error at start, not a log that repeats.
func (m *Manager) connect(ctx context.Context) error {
	attempts, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	for failures := 0; ; failures++ {
		_, err := m.wire.Resolve(attempts, schema.GroupVersionKind{Version: "v1", Kind: "Namespace"})
		switch {
		case err == nil || ctx.Err() != nil:
			return nil
		case apierrors.IsUnauthorized(err):
			return fmt.Errorf("the API server does not accept these credentials; check the kubeconfig or the ServiceAccount's token: %w", err)
		case failures+1 == connectAttempts || attempts.Err() != nil:
			return fmt.Errorf("cannot start without the API server: %w", err)
		}
		select {
		case <-attempts.Done():
		case <-time.After(queue.Backoff(failures, connectTimeout)):
		}
	}
}

// unfinished names the passes and background functions that are running.
func (m *Manager) unfinished(running *crew) []string {
	names := running.names()
	for _, r := range m.runners {
		for key := range r.queue.Stats().Running {
			names = append(names, r.describe(key))
		}
	}
	slices.Sort(names)
	return names
}

// beforeRun calls change, unless Run has been called.
func (m *Manager) beforeRun(what string, change func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.started {
		return fmt.Errorf("the manager has started; add %s before calling Run", what)
	}
	return change()
}

func (m *Manager) register(r *runner) error {
	return m.beforeRun(r.name, func() error {
		if m.runner(r.name) != nil {
			return fmt.Errorf("a controller or task named %q is already registered; give this one another Name", r.name)
		}
		m.runners = append(m.runners, r)
		return nil
	})
}

func (m *Manager) runner(name string) *runner {
	for _, r := range m.runners {
		if r.name == name {
			return r
		}
	}
	return nil
}

func (m *Manager) observe(c track.Change) {
	for _, r := range m.runners {
		r.observe(c)
	}
}

func (m *Manager) recovered(kind schema.GroupVersionKind) {
	for _, r := range m.runners {
		r.wake(r.tracker.Recovered(kind))
	}
}
