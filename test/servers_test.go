package test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"k8s.io/client-go/util/cert"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

const anyPort = "127.0.0.1:0"

// answers checks the reply to a GET. change, if not nil, alters the request or the transport.
func answers(url string, change func(*http.Request, *http.Transport), code int, phrases ...string) error {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	transport := &http.Transport{DisableKeepAlives: true}
	if change != nil {
		change(req, transport)
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return errors.Join(err, harness.Equal(url+" ("+string(body[:min(len(body), 300)])+")", resp.StatusCode, code), harness.Says(string(body), phrases...))
}

func TestMetricsCountWhatHappened(t *testing.T) {
	e := newEnv(t)
	o := e.operator(e.elected(longLease), func(o *settle.Options) { o.MetricsAddress = anyPort })
	var entered harness.Tally
	o.widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		switch n := entered.Add(w.Name); {
		case w.Spec.Mode == "stalls":
			return settle.Stalled("Never", "it cannot work")
		case w.Spec.Mode == "panics" && n == 1:
			panic("once")
		}
		return ensureConfig()(ctx, p, w)
	}))
	own := prometheus.NewCounter(prometheus.CounterOpts{Name: "widgets_polished_total", Help: "Polished."})
	e.OK(o.Metrics().Register(own))
	own.Add(7)
	o.start()
	o.AwaitLog("Took the Lease")
	for _, mode := range []string{"works", "stalls", "panics"} {
		e.widget("private-"+mode, WidgetSpec{Mode: mode})
	}
	e.awaitReady("private-panics")
	e.awaitReady("private-works")
	o.rerun("private-works")
	o.ExpireWatches(faults.Match{Resource: "configmaps"})

	e.Eventually(func() error {
		stalls := float64(entered.Of("private-stalls"))
		return errors.Join(
			o.Reports("controller_runtime_reconcile_total", float64(entered.Of("private-works")+entered.Of("private-panics")-1), "widget", "success"),
			o.Reports("controller_runtime_reconcile_total", stalls+1, "error"),
			o.Reports("controller_runtime_terminal_reconcile_errors_total", stalls),
			o.Reports("controller_runtime_reconcile_panics_total", 1),
			o.Reports("rest_client_requests_total", 2, "PATCH", "201"),
			o.Reports("leader_election_master_status", 1, "operator"),
			o.Reports("settle_objects", 2, "Ready"),
			o.Reports("settle_objects", 1, "Stalled"),
			o.Reports("settle_cache_objects", 3, "Widget"),
			o.Reports("settle_watch_relists_total", 1, "ConfigMap"),
			harness.Equal("writes were skipped", o.Metric("settle_skipped_writes_total") >= 2, true),
			harness.Equal("bytes are counted", o.Metric("settle_cache_bytes", "Widget") > 0, true),
		)
	})
	url := "http://" + o.Address("metrics") + "/metrics"
	e.OK(answers(url, nil, http.StatusOK, "widgets_polished_total 7", `workqueue_depth{controller="widget",name="widget",priority="0"} 0`, "settle_watch_age_seconds{", "go_goroutines"))
	e.OK(harness.Equal("a label names an object", answers(url, nil, http.StatusOK, "private-") == nil, false))
}

func TestSecureMetricsNeedAnAuthorizedToken(t *testing.T) {
	e := newEnv(t)
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("localhost", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	dir, roots := t.TempDir(), x509.NewCertPool()
	e.OK(errors.Join(err, os.WriteFile(filepath.Join(dir, "tls.crt"), certPEM, 0o600), os.WriteFile(filepath.Join(dir, "tls.key"), keyPEM, 0o600)))
	roots.AppendCertsFromPEM(certPEM)
	o := e.operator(func(o *settle.Options) { o.MetricsAddress, o.MetricsSecure, o.MetricsCertDir = anyPort, true, dir }).start()

	for _, c := range []struct {
		token, phrase string
		code          int
	}{
		{"", "bearer token", http.StatusUnauthorized},
		{"made-up", "does not accept", http.StatusUnauthorized},
		{e.tokenFor("stranger"), "needs a ClusterRole", http.StatusForbidden},
		{e.tokenFor("scraper", "/metrics"), "rest_client_requests_total", http.StatusOK},
	} {
		e.Eventually(func() error {
			return answers("https://"+o.Address("metrics")+"/metrics", func(r *http.Request, t *http.Transport) {
				r.Header.Set("Authorization", "Bearer "+c.token)
				t.TLSClientConfig = &tls.Config{RootCAs: roots}
			}, c.code, c.phrase)
		})
	}
}

func TestProbesNameTheFailingCheckAndOutlastAnOutage(t *testing.T) {
	e := newEnv(t)
	o := e.operator(e.elected(shortLease), func(o *settle.Options) { o.HealthAddress = anyPort }).widgets(settle.Controller[*Widget]{})
	var broken atomic.Bool
	e.OK(o.AddHealthCheck("disk", func(context.Context) error {
		if broken.Load() {
			panic("full")
		}
		return nil
	}))
	harness.Fails(t, o.AddReadyCheck("caches", func(context.Context) error { return nil }), "already a check")
	unsynced := o.Always(faults.Match{Resource: "widgets"}, faults.Block())
	o.start()
	url := "http://" + o.Address("probes")
	e.OK(answers(url+"/readyz", nil, http.StatusInternalServerError, "[-]caches failed", "controller widget cannot read Widget"))
	e.OK(answers(url+"/healthz", nil, http.StatusOK, "[+]workers ok", "[+]disk ok"))
	unsynced.Lift()
	e.Eventually(func() error { return answers(url+"/readyz", nil, http.StatusOK) })
	o.AwaitLog("Took the Lease")

	outage := o.Always(faults.Match{}, faults.Refuse())
	o.CutWatches(faults.Match{})
	o.AwaitLog("Gave up the Lease")
	e.Eventually(func() error { return o.Reports("settle_watch_up", 0) })
	e.OK(errors.Join(answers(url+"/healthz", nil, http.StatusOK), answers(url+"/readyz", nil, http.StatusOK)))
	outage.Lift()
	e.widget("w", WidgetSpec{})
	e.awaitReady("w")

	broken.Store(true)
	e.OK(answers(url+"/healthz", nil, http.StatusInternalServerError, "[-]disk failed", "full"))
	e.OK(answers(url+"/healthz/workers", nil, http.StatusOK))
}

func TestDebuggingServersAreOffUnlessAskedAndStayOnLoopback(t *testing.T) {
	e := newEnv(t)
	e.OK(harness.Equal("serves by default", strings.Contains(e.operator().start().Log.String(), "Serving"), false))

	o := e.operator(func(o *settle.Options) { o.PprofAddress, o.DebugAddress = ":0", ":0" }).start()
	for what, path := range map[string]string{"profiles": "/debug/pprof/goroutine", "the debug page": "/"} {
		url := "http://" + o.Address(what) + path
		e.OK(harness.Says(url, "//127.0.0.1:"))
		e.OK(answers(url, nil, http.StatusOK))
		e.OK(answers(url, func(r *http.Request, _ *http.Transport) { r.Host = "rebound.example.com" }, http.StatusForbidden))
	}
	e.OK(answers("http://"+o.Address("profiles")+"/debug/pprof/profile?seconds=0.01", nil, http.StatusOK, "\x1f\x8b"))
	post := func(r *http.Request, _ *http.Transport) { r.Method = http.MethodPost }
	e.OK(answers("http://"+o.Address("the debug page")+"/api/v1/overview", post, http.StatusMethodNotAllowed))

	taken := o.Address("profiles")
	harness.Fails(t, e.operator(func(o *settle.Options) { o.HealthAddress = taken }).Run(e.Context()), "--health-probe-bind-address", taken)
	harness.Fails(t, e.operator(func(o *settle.Options) { o.MetricsAddress = "8080" }).Run(e.Context()), "--metrics-bind-address", ":PORT")
}

func TestEachPassAndRequestHasASpan(t *testing.T) {
	e := newEnv(t)
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	o := e.operator(func(o *settle.Options) { o.TracerProvider = provider })
	o.widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		p.Logger().Info("Polishing")
		return ensureConfig()(ctx, p, w)
	})).start()
	e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	e.OK(o.Stop())
	e.OK(harness.Says(o.Log.String(), "msg=Polishing controller=widget key="+e.NS+"/w pass=1"))

	text := func(s sdktrace.ReadOnlySpan) (text string) {
		for _, a := range s.Attributes() {
			text += fmt.Sprintf("%s=%s ", a.Key, a.Value.String())
		}
		return text
	}
	at := slices.IndexFunc(spans.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() == "pass widget" })
	e.OK(harness.Equal("the pass has a span", at >= 0, true))
	pass := spans.Ended()[at]
	e.OK(harness.Says(text(pass), "settle.key="+e.NS+"/w", "settle.pass=1", "settle.outcome=Ready"))
	var requests string
	for _, s := range spans.Ended() {
		if s.Parent().SpanID() == pass.SpanContext().SpanID() {
			requests += text(s)
		}
	}
	e.OK(harness.Says(requests, "/configmaps/w http.response.status_code=201", "/widgets/w/status http.response.status_code=200"))
}

func TestFlagsAreCheckedAndNameTheFix(t *testing.T) {
	for args, want := range map[string]string{
		"--log-level=debug --log-format=json --metrics-bind-address=0 --leader-elect --leader-election-namespace=ops": "",
		"--log-level=loud":        "use debug, info, warn or error",
		"--log-format=xml":        "use text or json",
		"--shards=-1":             "between 1 and 256",
		"--metrics-cert-path=tls": "--metrics-secure",
		"--leader-elect --leader-election-namespace=ops --leader-elect-lease-duration=1500ms": "whole seconds",
		"--leader-elect --leader-election-namespace=ops --leader-election-id=My_Lease":        "lower-case",
		"--leader-elect --leader-election-namespace=a/b":                                      "cannot be a namespace",
	} {
		opts, flags := settle.Options{Name: "operator"}, flag.NewFlagSet("", flag.ContinueOnError)
		opts.BindFlags(flags)
		if err := flags.Parse(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		if _, err := settle.NewManager(offline(), opts); want != "" {
			harness.Fails(t, err, want)
		} else if err != nil {
			t.Errorf("%s: %v", args, err)
		}
	}
}
