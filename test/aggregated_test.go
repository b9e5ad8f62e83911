package test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

const meterPath = "/apis/meters.example.com/v1"

// A meterAPI is an aggregated API in the manner of metrics.k8s.io, with one object, default/m.
type meterAPI struct {
	next      http.RoundTripper
	verbs     string // that discovery names
	versioned bool
	value     *atomic.Int32
}

func (m meterAPI) RoundTrip(r *http.Request) (*http.Response, error) {
	path, ours := strings.CutPrefix(r.URL.Path, meterPath)
	if !ours {
		return m.next.RoundTrip(r)
	}
	version := ""
	if m.versioned {
		version = fmt.Sprint(m.value.Load() + 1)
	}
	meter := fmt.Sprintf(`{"apiVersion":"meters.example.com/v1","kind":"Meter","metadata":{"namespace":"default","name":"m","resourceVersion":%q},"value":%d}`, version, m.value.Load())
	refusal := func(code int, reason, name string) (int, string) {
		return code, fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q,"details":{"name":%q}}`, code, reason, name)
	}
	code, body := refusal(http.StatusMethodNotAllowed, "MethodNotAllowed", "")
	switch name, named := strings.CutPrefix(path, "/namespaces/default/meters/"); {
	case path == "": // as OpenShift lists processedtemplates before templates
		code, body = http.StatusOK, `{"resources":[{"name":"processedmeters","kind":"Meter","namespaced":true,"verbs":["create"]},`+
			`{"name":"meters","kind":"Meter","namespaced":true,"verbs":[`+m.verbs+`]}]}`
	case named && name == "m":
		code, body = http.StatusOK, meter
	case named:
		code, body = refusal(http.StatusNotFound, "NotFound", "default/"+name)
	case path == "/namespaces/default/meters" && !r.URL.Query().Has("watch") && strings.Contains(m.verbs, "list"):
		code, body = http.StatusOK, fmt.Sprintf(`{"metadata":{"resourceVersion":%q},"items":[%s]}`, version, meter)
	}
	reply := httptest.NewRecorder()
	reply.Header().Set("Content-Type", "application/json")
	reply.WriteHeader(code)
	_, err := reply.WriteString(body)
	return reply.Result(), err
}

func TestAggregatedAPIThatCannotBeWatchedIsPolled(t *testing.T) {
	meters := settle.OfKind(schema.GroupVersionKind{Group: "meters.example.com", Version: "v1", Kind: "Meter"})
	for name, api := range map[string]meterAPI{
		"watches are refused":   {verbs: `"get","list","watch"`, versioned: true},
		"watch is not a verb":   {verbs: `"get","list"`, versioned: true},
		"there are no versions": {verbs: `"get","list","watch"`},
		"it is served by name":  {verbs: `"get"`},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e, cfg := simulatedEnv(t)
				api.value = new(atomic.Int32)
				cfg = rest.CopyConfig(cfg)
				cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { api.next = next; return api })
				o := e.operatorAs(cfg)
				var seen harness.Tally
				for name, options := range map[string][]settle.ReadOption{"cached": {meters}, "live": {meters, settle.Live()}} {
					e.OK(settle.RegisterTask(o.Manager, settle.Task{Name: name, Run: func(ctx context.Context, p *settle.Pass) error {
						_, err := settle.Get[*unstructured.Unstructured](ctx, p, e.Key("absent"), options...)
						if !apierrors.IsNotFound(err) {
							return fmt.Errorf("want NotFound, got %w", err)
						}
						m, err := settle.Get[*unstructured.Unstructured](ctx, p, e.Key("m"), options...)
						if err == nil {
							seen.Add(fmt.Sprint(name, " ", m.Object["value"]))
						}
						return err
					}}))
				}
				o.start()
				time.Sleep(5 * time.Minute)
				passes := seen.Of("live 0")
				api.value.Store(1)
				time.Sleep(30 * time.Second)
				if !strings.Contains(api.verbs, "list") { // so the live read is repeated
					e.OK(errors.Join(
						harness.Says(o.Log.String(), "KindUnavailable", "read it with settle.Live()"),
						harness.Equal("a live pass has seen the change", seen.Of("live 1") > 0, true),
					))
					return
				}
				if passes < 1 || passes > 2 { // what it fetched may be news to the cache
					t.Fatalf("%d live passes succeeded", passes)
				}
				e.OK(errors.Join(
					harness.Equal("cached passes", seen.Of("cached 0"), 1), harness.Equal("cached passes after a change", seen.Of("cached 1"), 1),
					harness.Equal("live passes after a change", seen.Of("live 1"), 1), o.Reports("settle_watch_up", 1, "Meter"),
				))
			})
		})
	}
}

// A shortReply resets its HTTP/2 stream once it has grown too long.
type shortReply struct {
	http.ResponseWriter
	left int
}

func (w *shortReply) Write(p []byte) (int, error) {
	if w.left -= len(p); w.left < 0 {
		return 0, errors.New("the reply is too long") // the ReverseProxy aborts its handler
	}
	return w.ResponseWriter.Write(p)
}

func (w *shortReply) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestProxyThatResetsLongRepliesIsListedInPages(t *testing.T) {
	e := newBareEnv(t)
	for i := range 40 {
		e.configMap(fmt.Sprint("c-", i), strings.Repeat("x", 2000))
	}
	target, err := url.Parse(e.Config.Host)
	e.OK(err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, err = rest.TransportFor(e.Config)
	e.OK(err)
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		forward.ServeHTTP(&shortReply{w, 50_000}, r)
	}))
	proxy.EnableHTTP2 = true
	proxy.StartTLS()
	t.Cleanup(proxy.Close)

	c := e.operatorAs(&rest.Config{Host: proxy.URL, Transport: proxy.Client().Transport}).start().Client()
	e.Eventually(func() error {
		all, err := settle.List[*corev1.ConfigMap](e.Context(), c)
		return errors.Join(err, harness.Equal("listed", len(all), 40))
	})
}
