package settle

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/observe/events"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/metrics"
	"github.com/settle-k8s/settle/internal/server/hooks"
	"github.com/settle-k8s/settle/internal/server/serve"
)

// A Manager runs controllers, tasks and background functions over one shared
// cache. Several managers can share a process; they share nothing else.
type Manager struct {
	webhookHost
	opts       Options
	kinds      kinds
	wire       *wire.Client
	cache      *cache.Cache
	leadership *leadership // nil without leader election
	metrics    *metrics.Set
	webhooks   *hooks.Server
	recorder   *explain.Recorder
	tracer     trace.Tracer     // nil without a provider
	events     *events.Recorder // set by Run; nil in a dry run

	mu           sync.Mutex
	started      time.Time // once it is set, the lists below do not change
	runners      []*runner
	background   []backgroundFunc
	healthChecks []serve.Check
	readyChecks  []serve.Check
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
	m.metrics = metrics.New(inspector{m}.Overview)
	if opts.TracerProvider != nil {
		m.tracer = opts.TracerProvider.Tracer("github.com/settle-k8s/settle")
	}
	budget := explain.Budget
	if serve.Off(opts.DebugAddress) { // nobody could ask
		budget = 0
	}
	m.recorder = explain.NewRecorder(budget, m.announce)
	m.healthChecks = []serve.Check{{Name: "workers", Run: m.checkWorkers}}
	m.readyChecks = []serve.Check{{Name: "caches", Run: m.checkCaches}}

	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(m.metrics.Transport(m.tracer))
	if m.wire, err = wire.New(cfg, opts.Logger); err != nil {
		return nil, err
	}
	m.cache = cache.New(cache.Config{
		Client: m.wire, Scheme: opts.Scheme, Log: opts.Logger, Hot: store.NewHotSet(opts.HotSetBytes),
		Scope: scope, OwnerLabel: owner.Label, Observe: m.observe, Failed: m.watchFailed, Recovered: m.recovered,
	})
	if err := m.hostWebhooks(); err != nil {
		return nil, err
	}
	if m.leadership, err = newLeadership(m, cfg); err != nil {
		return nil, err
	}
	return m, nil
}

// Client returns a client that reads from the manager's cache.
func (m *Manager) Client() *Client { return &Client{m} }

// Go has Run call f in a goroutine of its own, on every replica, with a context
// that ends at shutdown. If f returns an error or panics before then, the manager
// shuts down and Run returns that error. Call Go before Run.
func (m *Manager) Go(name string, f func(ctx context.Context) error) error {
	if f == nil {
		return fmt.Errorf("background function %q is nil; pass one", name)
	}
	return m.beforeRun(name, func() error {
		m.background = append(m.background, backgroundFunc{name, f})
		return nil
	})
}

// GoAsLeader is [Manager.Go] for the leader alone. f is called each time that this
// replica becomes the leader, with a context that ends when it must stop being it.
// A clean handover waits for f to return. Without leader election it is Go.
func (m *Manager) GoAsLeader(name string, f func(ctx context.Context) error) error {
	if m.leadership == nil || f == nil {
		return m.Go(name, f)
	}
	return m.Go(name, func(ctx context.Context) error { return m.leadership.whileLeading(ctx, f) })
}

// Wake runs key in the named controller as soon as it can. It is for news from
// outside the cluster, such as a callback or a poller. It never blocks, and may
// be called from any goroutine at any time. A task's key is the zero Key. If
// another replica holds the key's Lease, nothing happens.
func (m *Manager) Wake(controller string, key Key) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.runner(controller)
	if r == nil {
		return fmt.Errorf("no controller or task is named %q; pass the Name that it was registered with", controller)
	}
	r.add(key, explain.WhyWake, cache.Change{})
	return nil
}

// beforeRun calls change, unless Run has been called.
func (m *Manager) beforeRun(what string, change func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.started.IsZero() {
		return fmt.Errorf("the manager has started; add %s before calling Run", what)
	}
	return change()
}

func (m *Manager) register(r *runner) error {
	return m.beforeRun(r.name, func() error {
		if m.runner(r.name) != nil {
			return fmt.Errorf("a controller or task named %q is already registered; give this one another Name", r.name)
		}
		r.journal, r.metrics = m.recorder.Journal(r.name, r.kind), m.metrics.Controller(r.name)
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

func (m *Manager) observe(c cache.Change) {
	for _, r := range m.runners {
		r.observe(c)
	}
}

func (m *Manager) recovered(kind schema.GroupVersionKind) {
	for _, r := range m.runners {
		r.journal.Resolve(Key{}, explain.ChangeIgnored, explain.RefTo(kind, Key{}))
		r.wake(r.tracker.Recovered(m.cache, kind))
	}
}
