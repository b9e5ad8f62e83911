// Package engine puts the parts of a manager together, and runs them. The parts are the
// packages below it. Each is handed what it needs, and none knows of this one.
package engine

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/cluster"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/brake"
	"github.com/settle-k8s/settle/internal/engine/controller"
	"github.com/settle-k8s/settle/internal/engine/lease"
	"github.com/settle-k8s/settle/internal/engine/lifecycle"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/pace"
	"github.com/settle-k8s/settle/internal/engine/pass"
	"github.com/settle-k8s/settle/internal/engine/remote"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/metrics"
	"github.com/settle-k8s/settle/internal/observe/redact"
	"github.com/settle-k8s/settle/internal/server/hooks"
	"github.com/settle-k8s/settle/internal/server/serve"
)

// Config is a manager's options, checked and with their defaults.
type Config struct {
	REST   *rest.Config
	Name   string
	Kinds  *object.Kinds
	Log    *slog.Logger
	Tracer trace.Tracer // may be nil
	DryRun bool

	Scope             func(schema.GroupKind) cache.Scope
	NamespaceSelector labels.Selector           // may be nil
	Warm              []schema.GroupVersionKind // watched from the start
	HotSetBytes       int

	AllowInKubeconfigs []string

	ShutdownGrace time.Duration
	Lease         *lease.Config // without its client and callbacks; nil if it needs none
	Servers       Servers
}

// An Engine is safe for concurrent use.
type Engine struct {
	*pass.Operator
	// Webhooks are served from before the cache starts, since its first list may need them.
	Webhooks *hooks.Server

	config     Config
	leadership *lease.Leadership // nil without leader election
	metrics    *metrics.Set
	recorder   *explain.Recorder
	writes     brake.WriteLog
	meter      pace.Meter

	mu           sync.Mutex
	started      time.Time // once it is set, nothing below changes
	runners      []*controller.Runner
	lifecycles   lifecycle.Registry
	indexes      []func(*cache.Cache) (added bool)
	background   []backgroundFunc
	healthChecks []serve.Check
	readyChecks  []serve.Check
}

type backgroundFunc struct {
	name string
	run  func(context.Context) error
}

// New returns an engine that has not contacted its cluster.
func New(cfg Config) (_ *Engine, err error) {
	e := &Engine{Operator: &pass.Operator{Name: cfg.Name, DryRun: cfg.DryRun, Log: cfg.Log}, config: cfg}
	e.metrics = metrics.New(inspector{e}.Overview)
	budget := explain.Budget
	if serve.Off(cfg.Servers.Debug) { // without the debug server, nothing reads the record of passes
		budget = 0
	}
	e.recorder = explain.NewRecorder(budget, e.announce)
	e.healthChecks = []serve.Check{{Name: "workers", Run: e.checkWorkers}}
	e.readyChecks = []serve.Check{{Name: "caches", Run: e.checkCaches}}

	measured := rest.CopyConfig(cfg.REST)
	measured.Wrap(e.metrics.Transport(cfg.Tracer))
	e.Cluster, err = cluster.New(cluster.Config{
		REST: measured, Kinds: cfg.Kinds, Log: redact.ContextLogger(cfg.Log), Hot: store.NewHotSet(cfg.HotSetBytes),
		Scope: cfg.Scope, NamespaceSelector: cfg.NamespaceSelector, OwnerLabel: owner.Label, Observer: observer{e},
	})
	if err != nil {
		return nil, err
	}
	e.Remotes = remote.NewPool(remote.Config{
		Home: cfg.REST, Measure: e.metrics.Transport(cfg.Tracer), Allowed: cfg.AllowInKubeconfigs, Log: cfg.Log, NewCluster: e.newVisitedCluster,
	})
	e.Webhooks = hooks.New(hooks.Config{
		Client: e.Cluster.Wire, Log: cfg.Log, Registry: e.metrics.Registry, FieldManager: cfg.Name, Secrets: &e.Secrets,
		Address: cfg.Servers.Webhook, CertDir: cfg.Servers.WebhookCertDir, Service: cfg.Servers.WebhookService,
	})
	if cfg.Lease != nil {
		err = e.joinElection(*cfg.Lease, measured)
	}
	return e, err
}

// newVisitedCluster returns a cluster for Pass.In. It shares the hot set and the indexes. The options
// that narrow the manager's cache do not apply. Instead it watches each namespace that is read by itself.
func (e *Engine) newVisitedCluster(cfg *rest.Config, name string) (*cluster.Cluster, error) {
	log := e.Log
	if name != "" {
		log = log.With("cluster", name)
	}
	c, err := cluster.New(cluster.Config{
		Name: name, REST: cfg, Kinds: e.config.Kinds, Log: redact.ContextLogger(log), Hot: e.Cluster.Cache.Hot, OwnerLabel: owner.Label, Observer: observer{e},
		Scope: func(kind schema.GroupKind) cache.Scope {
			home := e.config.Scope(kind)
			return cache.Scope{ByNamespace: true, JSON: home.JSON, OnDemand: home.OnDemand}
		},
	})
	if err != nil {
		return nil, err
	}
	for _, add := range e.indexes {
		add(c.Cache)
	}
	return c, nil
}

func (e *Engine) joinElection(election lease.Config, cfg *rest.Config) (err error) {
	unlimited := rest.CopyConfig(cfg) // renewals must not queue behind the controllers' writes
	unlimited.RateLimiter, unlimited.QPS = nil, -1
	if election.Client, err = wire.New(unlimited, e.Log); err != nil {
		return err
	}
	election.Moved, election.Before = observer{e}.moved, func() {
		e.Cluster.Cache.CatchUp()
		e.Remotes.CatchUp()
	}
	e.leadership = lease.NewLeadership(election)
	return nil
}

// Metrics returns the registry that is served.
func (e *Engine) Metrics() *prometheus.Registry { return e.metrics.Registry }

// BeforeRun calls change, unless Run has been called.
func (e *Engine) BeforeRun(what string, change func() error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.started.IsZero() {
		return fmt.Errorf("the manager has started; add %s before calling Run", what)
	}
	return change()
}

// Wake runs key in the named controller or task.
func (e *Engine) Wake(name string, key object.Key) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	r := e.runner(name)
	if r == nil {
		return fmt.Errorf("no controller or task is named %q; pass the Name that it was registered with", name)
	}
	r.Wake(key)
	return nil
}

func (e *Engine) runner(name string) *controller.Runner {
	for _, r := range e.runners {
		if r.Name == name {
			return r
		}
	}
	return nil
}

// An observer tells every runner what happens to watches and Leases.
type observer struct{ *Engine }

func (o observer) Changed(c cache.Change) {
	for _, r := range o.runners {
		r.Changed(c)
	}
}

func (o observer) Failed(c *cluster.Cluster, kind schema.GroupVersionKind) {
	for _, r := range o.runners {
		r.Failed(c, kind)
	}
}

func (o observer) Recovered(c *cluster.Cluster, kind schema.GroupVersionKind) {
	for _, r := range o.runners {
		r.Recovered(c, kind)
	}
}

func (o observer) Redefined(c *cluster.Cluster, kind schema.GroupVersionKind) {
	for _, r := range o.runners {
		r.Redefined(c, kind)
	}
}

func (o observer) Left(d cache.Departure) {
	for _, r := range o.runners {
		r.Left(d)
	}
}

func (o observer) moved(shards []int) {
	for _, r := range o.runners {
		r.Moved(shards)
	}
}
