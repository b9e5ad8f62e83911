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
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
)

const anyPort = "127.0.0.1:0"

// address returns where the started operator serves what, as its log says.
func (o *operator) address(what string) string {
	o.env.Helper()
	found := regexp.MustCompile(`"Serving ` + what + `" address=(\S+)`).FindStringSubmatch(o.log.String())
	if found == nil {
		o.env.Fatalf("it does not serve %s", what)
	}
	return found[1]
}

// reports checks the sum of a metric's series that have all the label values.
func (o *operator) reports(name string, want float64, values ...string) error {
	return equal(fmt.Sprint(name, values), o.metric(name, values...), want)
}

func (o *operator) metric(name string, values ...string) (sum float64) {
	families, err := o.Metrics().Gather()
	o.env.ok(err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			lacks := func(value string) bool {
				return !slices.ContainsFunc(m.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == value })
			}
			if family.GetName() == name && !slices.ContainsFunc(values, lacks) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return sum
}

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
	return errors.Join(err, equal(url+" ("+string(body[:min(len(body), 300)])+")", resp.StatusCode, code), says(string(body), phrases...))
}

func TestMetricsCountWhatHappened(t *testing.T) {
	e := newEnv(t)
	o := e.operator(e.elected(longLease), func(o *settle.Options) { o.MetricsAddress = anyPort })
	var entered tally
	o.widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		switch n := entered.add(w.Name); {
		case w.Spec.Mode == "stalls":
			return settle.Stalled("Never", "it cannot work")
		case w.Spec.Mode == "panics" && n == 1:
			panic("once")
		}
		return ensureConfig()(ctx, p, w)
	}))
	own := prometheus.NewCounter(prometheus.CounterOpts{Name: "widgets_polished_total", Help: "Polished."})
	e.ok(o.Metrics().Register(own))
	own.Add(7)
	o.start()
	o.awaitLog("Took the Lease")
	for _, mode := range []string{"works", "stalls", "panics"} {
		e.widget("private-"+mode, WidgetSpec{Mode: mode})
	}
	e.awaitReady("private-panics")
	e.awaitReady("private-works")
	o.rerun("private-works")
	o.ExpireWatches(faults.Match{Resource: "configmaps"})

	e.eventually(func() error {
		stalls := float64(entered.of("private-stalls"))
		return errors.Join(
			o.reports("controller_runtime_reconcile_total", float64(entered.of("private-works")+entered.of("private-panics")-1), "widget", "success"),
			o.reports("controller_runtime_reconcile_total", stalls+1, "error"),
			o.reports("controller_runtime_terminal_reconcile_errors_total", stalls),
			o.reports("controller_runtime_reconcile_panics_total", 1),
			o.reports("rest_client_requests_total", 2, "PATCH", "201"),
			o.reports("leader_election_master_status", 1, "operator"),
			o.reports("settle_objects", 2, "Ready"),
			o.reports("settle_objects", 1, "Stalled"),
			o.reports("settle_cache_objects", 3, "Widget"),
			o.reports("settle_watch_relists_total", 1, "ConfigMap"),
			equal("writes were skipped", o.metric("settle_skipped_writes_total") >= 2, true),
			equal("bytes are counted", o.metric("settle_cache_bytes", "Widget") > 0, true),
		)
	})
	url := "http://" + o.address("metrics") + "/metrics"
	e.ok(answers(url, nil, http.StatusOK, "widgets_polished_total 7", `workqueue_depth{controller="widget",name="widget",priority="0"} 0`, "settle_watch_age_seconds{", "go_goroutines"))
	e.ok(equal("a label names an object", answers(url, nil, http.StatusOK, "private-") == nil, false))
}

func TestSecureMetricsNeedAnAuthorizedToken(t *testing.T) {
	e := newEnv(t)
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("localhost", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	dir, roots := t.TempDir(), x509.NewCertPool()
	e.ok(errors.Join(err, os.WriteFile(filepath.Join(dir, "tls.crt"), certPEM, 0o600), os.WriteFile(filepath.Join(dir, "tls.key"), keyPEM, 0o600)))
	roots.AppendCertsFromPEM(certPEM)
	o := e.operator(func(o *settle.Options) { o.MetricsAddress, o.MetricsSecure, o.MetricsCertDir = anyPort, true, dir }).start()

	token := func(account string) string {
		request := &authenticationv1.TokenRequest{}
		e.ok(e.user.Create(e.ctx, request, settle.Subresource(create(e, &corev1.ServiceAccount{ObjectMeta: e.meta(account)}), "token")))
		return request.Status.Token
	}
	name := metav1.ObjectMeta{Name: e.ns + "-metrics"}
	create(e, &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}}}})
	create(e, &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: e.ns, Name: "scraper"}},
	})
	for _, c := range []struct {
		token, phrase string
		code          int
	}{
		{"", "bearer token", http.StatusUnauthorized},
		{"made-up", "does not accept", http.StatusUnauthorized},
		{token("stranger"), "needs a ClusterRole", http.StatusForbidden},
		{token("scraper"), "rest_client_requests_total", http.StatusOK},
	} {
		e.eventually(func() error {
			return answers("https://"+o.address("metrics")+"/metrics", func(r *http.Request, t *http.Transport) {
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
	e.ok(o.AddHealthCheck("disk", func(context.Context) error {
		if broken.Load() {
			panic("full")
		}
		return nil
	}))
	fails(t, o.AddReadyCheck("caches", func(context.Context) error { return nil }), "already a check")
	unsynced := o.Always(faults.Match{Resource: "widgets"}, faults.Block())
	o.start()
	url := "http://" + o.address("probes")
	e.ok(answers(url+"/readyz", nil, http.StatusInternalServerError, "[-]caches failed", "controller widget cannot read Widget"))
	e.ok(answers(url+"/healthz", nil, http.StatusOK, "[+]workers ok", "[+]disk ok"))
	unsynced.Lift()
	e.eventually(func() error { return answers(url+"/readyz", nil, http.StatusOK) })
	o.awaitLog("Took the Lease")

	outage := o.Always(faults.Match{}, faults.Refuse())
	o.CutWatches(faults.Match{})
	o.awaitLog("Gave up the Lease")
	e.eventually(func() error { return o.reports("settle_watch_up", 0) })
	e.ok(errors.Join(answers(url+"/healthz", nil, http.StatusOK), answers(url+"/readyz", nil, http.StatusOK)))
	outage.Lift()
	e.widget("w", WidgetSpec{})
	e.awaitReady("w")

	broken.Store(true)
	e.ok(answers(url+"/healthz", nil, http.StatusInternalServerError, "[-]disk failed", "full"))
	e.ok(answers(url+"/healthz/workers", nil, http.StatusOK))
}

func TestDebuggingServersAreOffUnlessAskedAndStayOnLoopback(t *testing.T) {
	e := newEnv(t)
	e.ok(equal("serves by default", strings.Contains(e.operator().start().log.String(), "Serving"), false))

	o := e.operator(func(o *settle.Options) { o.PprofAddress, o.DebugAddress = ":0", ":0" }).start()
	for what, path := range map[string]string{"profiles": "/debug/pprof/goroutine", "the debug page": "/"} {
		url := "http://" + o.address(what) + path
		e.ok(says(url, "//127.0.0.1:"))
		e.ok(answers(url, nil, http.StatusOK))
		e.ok(answers(url, func(r *http.Request, _ *http.Transport) { r.Host = "rebound.example.com" }, http.StatusForbidden))
	}
	e.ok(answers("http://"+o.address("profiles")+"/debug/pprof/profile?seconds=0.01", nil, http.StatusOK, "\x1f\x8b"))
	post := func(r *http.Request, _ *http.Transport) { r.Method = http.MethodPost }
	e.ok(answers("http://"+o.address("the debug page")+"/api/v1/overview", post, http.StatusMethodNotAllowed))

	taken := o.address("profiles")
	fails(t, e.operator(func(o *settle.Options) { o.HealthAddress = taken }).Run(e.ctx), "--health-probe-bind-address", taken)
	fails(t, e.operator(func(o *settle.Options) { o.MetricsAddress = "8080" }).Run(e.ctx), "--metrics-bind-address", ":PORT")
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
	e.ok(o.stop())
	e.ok(says(o.log.String(), "msg=Polishing controller=widget key="+e.ns+"/w pass=1"))

	text := func(s sdktrace.ReadOnlySpan) (text string) {
		for _, a := range s.Attributes() {
			text += fmt.Sprintf("%s=%s ", a.Key, a.Value.String())
		}
		return text
	}
	at := slices.IndexFunc(spans.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() == "pass widget" })
	e.ok(equal("the pass has a span", at >= 0, true))
	pass := spans.Ended()[at]
	e.ok(says(text(pass), "settle.key="+e.ns+"/w", "settle.pass=1", "settle.outcome=Ready"))
	var requests string
	for _, s := range spans.Ended() {
		if s.Parent().SpanID() == pass.SpanContext().SpanID() {
			requests += text(s)
		}
	}
	e.ok(says(requests, "/configmaps/w http.response.status_code=201", "/widgets/w/status http.response.status_code=200"))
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
			fails(t, err, want)
		} else if err != nil {
			t.Errorf("%s: %v", args, err)
		}
	}
}
