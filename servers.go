package settle

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/page"
	"github.com/settle-k8s/settle/internal/server/serve"
)

// maxStuckPasses is how many passes of one controller may hang before a restart is the lesser evil.
const maxStuckPasses = 100

// webhookCheck is among the ready checks only while webhooks are served, but its name is always taken.
const webhookCheck = "webhooks"

// Metrics returns the registry that is served at Options.MetricsAddress.
// Register your own collectors with it, or gather from it to serve it yourself.
func (m *Manager) Metrics() *prometheus.Registry { return m.metrics.Registry }

// AddHealthCheck makes /healthz fail while check does, which has the Pod
// restarted. Use it only for what a restart cures. Call it before Run.
func (m *Manager) AddHealthCheck(name string, check func(context.Context) error) error {
	return m.addCheck(&m.healthChecks, name, check)
}

// AddReadyCheck makes /readyz fail while check does. Call it before Run.
func (m *Manager) AddReadyCheck(name string, check func(context.Context) error) error {
	return m.addCheck(&m.readyChecks, name, check)
}

func (m *Manager) addCheck(checks *[]serve.Check, name string, check func(context.Context) error) error {
	if err := checkName("the name of a check", name); err != nil {
		return err
	}
	if check == nil {
		return fmt.Errorf("check %q is nil; pass a function", name)
	}
	return m.beforeRun("check "+name, func() error {
		if name == webhookCheck || slices.ContainsFunc(*checks, func(c serve.Check) bool { return c.Name == name }) {
			return fmt.Errorf("there is already a check named %q; give this one another name", name)
		}
		*checks = append(*checks, serve.Check{Name: name, Run: check})
		return nil
	})
}

// checkWorkers fails for a process that is wedged or leaking. It never asks the
// API server, whose outage no restart would cure.
func (m *Manager) checkWorkers(context.Context) error {
	m.cache.Stats() // takes the cache's locks, and so hangs if they are stuck
	for _, r := range m.runners {
		if stuck := len(r.queue.Stats().Running) - r.workers; stuck >= maxStuckPasses {
			return fmt.Errorf("at least %d passes of controller %s ignore their context and have not returned", stuck, r.name)
		}
	}
	return nil
}

// checkCaches fails until each controller can read its own kind. A standby is
// ready too, or a rolling update would wait for ever. So is a replica that cannot read
// a kind which it converts, or its Service would never bring it the conversions.
func (m *Manager) checkCaches(context.Context) error {
	var errs []error
	for _, r := range m.runners {
		if r.isTask() || m.webhooks.Converts(r.kind.GroupKind()) {
			continue
		}
		if err := m.cache.StatsOf(r.kind).Unreadable; err != nil {
			errs = append(errs, fmt.Errorf("controller %s cannot read %s: %w", r.name, r.kind.Kind, err))
		}
	}
	return errors.Join(errs...)
}

// startServers opens the ports that the options ask for.
func (m *Manager) startServers() (stop func(), err error) {
	o := &m.opts
	metrics, err := m.metricsServer()
	if err != nil {
		return nil, err
	}
	var stops []func()
	stop = func() {
		for _, stop := range stops {
			stop()
		}
	}
	for _, server := range []serve.Server{
		metrics,
		{Name: "probes", Setting: "--health-probe-bind-address", Address: o.HealthAddress, Handler: serve.Probes(m.healthChecks, m.readyChecks)},
		{Name: "profiles", Setting: "--pprof-bind-address", Address: o.PprofAddress, Private: true, Handler: serve.CheckHost(o.PprofAddress, serve.Profiles())},
		{Name: "the debug page", Setting: "--debug-bind-address", Address: o.DebugAddress, Private: true, Handler: serve.CheckHost(o.DebugAddress, explain.Handler(inspector{m}, page.Handler()))},
	} {
		stopServer, err := server.Start(o.Logger)
		if err != nil {
			stop()
			return nil, err
		}
		stops = append(stops, stopServer)
	}
	return stop, nil
}

func (m *Manager) metricsServer() (server serve.Server, err error) {
	const path = "/metrics"
	o, mux := &m.opts, http.NewServeMux()
	server = serve.Server{Name: "metrics", Setting: "--metrics-bind-address", Address: o.MetricsAddress, Handler: mux}
	handler := promhttp.HandlerFor(m.metrics.Registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	if o.MetricsSecure && !serve.Off(o.MetricsAddress) {
		handler = serve.Reviewed(m.wire, o.Logger, path, handler)
		server.TLS, err = serve.TLS(o.MetricsCertDir, o.Logger)
	}
	mux.Handle("GET "+path, handler)
	return server, err
}
