package settle

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/engine"
	"github.com/settle-k8s/settle/internal/server/hooks"
	"github.com/settle-k8s/settle/internal/server/serve"
)

// A Manager runs controllers, tasks and background functions over one shared
// cache. Several managers can share a process; they share nothing else.
type Manager struct {
	webhookHost
	engine *engine.Engine
	config *rest.Config
}

// webhookHost is embedded in a Manager, under this unexported name, for package webhook to find.
type webhookHost = hooks.Host

// NewManager returns a manager for the cluster at cfg, without contacting it.
// It honours all of cfg. If cfg sets no rate limit there is none, and the
// server's own flow control applies.
func NewManager(cfg *rest.Config, opts Options) (*Manager, error) {
	if cfg == nil {
		return nil, errors.New("the *rest.Config is nil; pass one that says where the API server is")
	}
	config, err := opts.config()
	if err != nil {
		return nil, err
	}
	config.REST = cfg
	e, err := engine.New(config)
	if err != nil {
		return nil, err
	}
	return &Manager{hooks.NewHost(hooks.Parts{Server: e.Webhooks, KindOf: config.Kinds.OfType, BeforeRun: e.BeforeRun}), e, copyConfig(cfg)}, nil
}

// Run runs everything that was registered until ctx ends, and can be called once.
//
// It fails if it cannot reach the server at first, but rides out later outages.
// When ctx ends it starts no more passes and gives those under way
// Options.ShutdownGrace to finish. It then cancels them, and names any that
// still run in its error. Each Lease is released as soon as its passes have
// ended, and never before. After a clean shutdown it returns nil.
func (m *Manager) Run(ctx context.Context) error { return m.engine.Run(ctx) }

// Client returns a client that reads from the manager's cache.
func (m *Manager) Client() *Client { return newClient(m.engine.Client()) }

// Config returns a copy of the configuration that the manager was made with, for
// exec, logs and other clients. What those do is not tracked, fenced or recorded,
// and Options.DryRun does not hold it back.
func (m *Manager) Config() *rest.Config { return copyConfig(m.config) }

// copyConfig also copies the parts that rest.CopyConfig shares, and that callers change.
func copyConfig(cfg *rest.Config) *rest.Config {
	shallow := *cfg
	shallow.ExecProvider = cfg.ExecProvider.DeepCopy() // first, since rest.CopyConfig writes to it
	own := rest.CopyConfig(&shallow)
	own.Impersonate.Groups, own.Impersonate.Extra = slices.Clone(cfg.Impersonate.Groups), maps.Clone(cfg.Impersonate.Extra)
	return own
}

// Go has Run call f in a goroutine of its own, on every replica, with a context
// that ends at shutdown. If f returns an error or panics before then, the manager
// shuts down and Run returns that error. Call Go before Run.
func (m *Manager) Go(name string, f func(ctx context.Context) error) error {
	return m.engine.Go(name, f, false)
}

// GoAsLeader is [Manager.Go] for the leader alone. f is called each time that this
// replica becomes the leader, with a context that ends when it must stop being it.
// A clean handover waits for f to return. Without leader election it is Go.
func (m *Manager) GoAsLeader(name string, f func(ctx context.Context) error) error {
	return m.engine.Go(name, f, true)
}

// Wake runs key in the named controller as soon as it can. It is for news from
// outside the cluster, such as a callback or a poller. It never blocks, and may
// be called from any goroutine at any time. A task's key is the zero Key. If
// another replica holds the key's Lease, nothing happens.
func (m *Manager) Wake(controller string, key Key) error {
	return m.engine.Wake(controller, key)
}

// Metrics returns the registry that is served at Options.MetricsAddress.
// Register your own collectors with it, or gather from it to serve it yourself.
func (m *Manager) Metrics() *prometheus.Registry { return m.engine.Metrics() }

// AddHealthCheck makes /healthz fail while check does, which has the Pod
// restarted. Use it only for what a restart cures. Call it before Run.
func (m *Manager) AddHealthCheck(name string, check func(context.Context) error) error {
	return addCheck(m.engine.AddHealthCheck, name, check)
}

// AddReadyCheck makes /readyz fail while check does. Call it before Run.
func (m *Manager) AddReadyCheck(name string, check func(context.Context) error) error {
	return addCheck(m.engine.AddReadyCheck, name, check)
}

func addCheck(add func(serve.Check) error, name string, check func(context.Context) error) error {
	if err := checkName("the name of a check", name); err != nil {
		return err
	}
	return add(serve.Check{Name: name, Run: check})
}
