package engine

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/page"
	"github.com/settle-k8s/settle/internal/server/endpoint"
	"github.com/settle-k8s/settle/internal/server/serve"
)

// Servers are the ports that a manager opens. Each is off if its address is empty or "0".
type Servers struct {
	Metrics, Health, Pprof, Debug string
	MetricsSecure                 bool
	MetricsCertDir                string

	// Webhook is an exception: if it is empty, webhooks are served to a local cluster.
	Webhook, WebhookCertDir string
	WebhookService          object.Key // zero if only a local cluster can name it
}

func (e *Engine) startWebhooks(ctx context.Context) (stop func(), err error) {
	if address := e.config.Servers.Webhook; e.Webhooks.Empty() || e.DryRun || address != "" && serve.Off(address) {
		return func() {}, nil
	}
	e.readyChecks = append(e.readyChecks, serve.Check{Name: webhookCheck, Run: e.Webhooks.Ready})
	if host := endpoint.HostOf(e.config.REST); host != nil {
		return e.Webhooks.StartOn(ctx, host), nil
	}
	return e.Webhooks.Start()
}

// startServers opens the ports that the options ask for.
func (e *Engine) startServers() (stop func(), err error) {
	o := e.config.Servers
	metrics, err := e.metricsServer()
	if err != nil {
		return nil, err
	}
	debug, err := e.debugServer()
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
		{Name: "probes", Setting: "--health-probe-bind-address", Address: o.Health, Handler: serve.Probes(e.healthChecks, e.readyChecks, e.Secrets.NewValues().Text)},
		{Name: "profiles", Setting: "--pprof-bind-address", Address: o.Pprof, Private: true, Handler: serve.CheckHost(o.Pprof, serve.Profiles())},
		debug,
	} {
		stopServer, err := server.Start(e.Log)
		if err != nil {
			stop()
			return nil, err
		}
		stops = append(stops, stopServer)
	}
	return stop, nil
}

// debugServer is open on loopback. Elsewhere it is as secure as metrics can be, except that
// the page's own files, which hold no data, need no token: a browser could not send one.
func (e *Engine) debugServer() (server serve.Server, err error) {
	o, handler := e.config.Servers, explain.Handler(inspector{e}, page.Handler())
	server = serve.Server{Name: "the debug page", Setting: "--debug-bind-address", Address: o.Debug, Private: true, Handler: serve.CheckHost(o.Debug, handler)}
	if serve.Off(o.Debug) || serve.IsLoopback(o.Debug) {
		return server, nil
	}
	mux := http.NewServeMux()
	mux.Handle("GET /", page.Handler())
	mux.Handle("GET /api/", serve.Reviewed(e.Cluster.Wire, e.Log, explain.Permission, handler))
	server.Handler = mux
	server.TLS, err = serve.TLS(o.MetricsCertDir, e.Log)
	return server, err
}

func (e *Engine) metricsServer() (server serve.Server, err error) {
	const path = "/metrics"
	o, mux := e.config.Servers, http.NewServeMux()
	server = serve.Server{Name: "metrics", Setting: "--metrics-bind-address", Address: o.Metrics, Handler: mux}
	handler := promhttp.HandlerFor(e.metrics.Registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	if o.MetricsSecure && !serve.Off(o.Metrics) {
		handler = serve.Reviewed(e.Cluster.Wire, e.Log, path, handler)
		server.TLS, err = serve.TLS(o.MetricsCertDir, e.Log)
	}
	mux.Handle("GET "+path, handler)
	return server, err
}
