package wire

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

var (
	podResource  = Resource{Kind: corev1.SchemeGroupVersion.WithKind("Pod"), Plural: "pods", Namespaced: true, HasStatus: true}
	roleResource = Resource{Kind: schema.GroupVersionKind{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRole"}, Plural: "clusterroles"}
	allPods      = Selection{Resource: podResource}
)

func podRequest(method string) Request {
	return Request{Method: method, Resource: podResource, Namespace: "ns", Name: "web"}
}

// A fakeTransport answers requests in memory.
type fakeTransport func(*http.Request) (*http.Response, error)

func (f fakeTransport) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func answerWith(code int, body string, header ...string) (*http.Response, error) {
	resp := &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: io.NopCloser(strings.NewReader(body))}
	for pair := range slices.Chunk(header, 2) {
		resp.Header.Set(pair[0], pair[1])
	}
	return resp, nil
}

// answerAndHang sends the start of a body, and nothing more until req ends.
func answerAndHang(req *http.Request, start string) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(io.MultiReader(strings.NewReader(start), readerFunc(func([]byte) (int, error) {
		<-req.Context().Done()
		return 0, req.Context().Err()
	})))}, nil
}

func clientFor(t *testing.T, cfg rest.Config, answer fakeTransport) *Client {
	t.Helper()
	if answer != nil {
		cfg.Transport = answer
	}
	if cfg.Host == "" {
		cfg.Host = "http://cluster.test"
	}
	c, err := New(&cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestRoutes(t *testing.T) {
	var sent string
	c := clientFor(t, rest.Config{Host: "http://cluster.test/proxy/"}, func(req *http.Request) (*http.Response, error) {
		sent = req.URL.RequestURI()
		return answerWith(200, `{}`)
	})
	for _, tc := range []struct {
		req           Request
		want, problem string
	}{
		{req: Request{Resource: podResource, Namespace: "ns", Name: "web", Subresource: "status"}, want: "/proxy/api/v1/namespaces/ns/pods/web/status"},
		{req: Request{Method: "POST", Resource: podResource, Namespace: "ns", Query: url.Values{"fieldManager": {"a&b"}}}, want: "/proxy/api/v1/namespaces/ns/pods?fieldManager=a%26b"},
		{req: Request{Resource: roleResource, Namespace: "ns", Name: "system:a?b#c d"}, want: "/proxy/apis/rbac.authorization.k8s.io/v1/clusterroles/system:a%3Fb%23c%20d"},
		{req: Request{Resource: podResource, Namespace: "ns", Name: ".."}, problem: "invalid name"},
		{req: Request{Resource: podResource, Namespace: "ns", Name: "web/exec"}, problem: "invalid name"},
		{req: Request{Resource: podResource, Namespace: "ns", Name: "%2e%2e"}, problem: "invalid name"},
		{req: Request{Resource: podResource, Namespace: "a/secrets", Name: "web"}, problem: "invalid namespace"},
		{req: Request{Resource: podResource, Namespace: "ns", Name: "web", Subresource: "../db"}, problem: "invalid subresource"},
		{req: Request{Resource: podResource, Namespace: "ns", Subresource: "status"}, problem: "needs a name"},
		{req: Request{Method: "PUT", Resource: podResource, Namespace: "ns"}, problem: "needs a name"},
		{req: Request{Resource: podResource, Name: "web"}, problem: "needs a namespace"},
		{req: Request{Method: "POST", Resource: podResource}, problem: "needs a namespace"},
		{req: Request{Name: "web"}, problem: "not been resolved"},
	} {
		sent = ""
		_, err := c.Do(t.Context(), tc.req)
		if sent != tc.want || (err == nil) != (tc.problem == "") || !strings.Contains(fmt.Sprint(err), tc.problem) || OutcomeUnknown(err) {
			t.Errorf("%+v: sent %q, got %v", tc.req, sent, err)
		}
	}
}

func TestReplies(t *testing.T) {
	do := func(code int, body string, header ...string) (Reply, error) {
		return clientFor(t, rest.Config{}, func(*http.Request) (*http.Response, error) { return answerWith(code, body, header...) }).Do(t.Context(), podRequest("DELETE"))
	}
	inBothEncodings(t, func(t *testing.T, encoding Encoding) {
		contentType := map[Encoding]string{JSON: "application/json; charset=utf-8", Protobuf: runtime.ContentTypeProtobuf}[encoding]
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
		reply, err := do(201, string(bodyAs(t, encoding, "Pod", pod)), "Content-Type", contentType)
		if err != nil || reply.Code != 201 || reply.Status != nil || reply.Object.Encoding != encoding || !bytes.Equal(reply.Object.Data, marshalAs(t, encoding, pod)) {
			t.Errorf("an object: %+v, %v", reply, err)
		}
		status := &metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess, Details: &metav1.StatusDetails{UID: "u"}}
		reply, err = do(200, string(bodyAs(t, encoding, "Status", status)), "Content-Type", contentType)
		if err != nil || reply.Object.Data != nil || reply.Status.Details.UID != "u" {
			t.Errorf("a success: %+v, %v", reply, err)
		}
		status.Status, status.Reason = metav1.StatusFailure, metav1.StatusReasonAlreadyExists
		for _, code := range []int{200, 409} {
			if _, err = do(code, string(bodyAs(t, encoding, "Status", status)), "Content-Type", contentType); !apierrors.IsAlreadyExists(err) || OutcomeUnknown(err) {
				t.Errorf("a failure in a %d: %v", code, err)
			}
		}
	})
	if reply, err := do(200, `{"kind":"Status","apiVersion":"example.com/v1"}`); err != nil || reply.Status != nil {
		t.Errorf("a custom kind named Status: %+v, %v", reply, err)
	}
	if _, err := do(404, "404 page not found", "Content-Type", "text/plain"); !apierrors.IsNotFound(err) {
		t.Errorf("a plain 404: %v", err)
	}
	if _, err := do(502, "no upstream"+strings.Repeat("!", 1e5), "Content-Type", "text/html"); !OutcomeUnknown(err) || !strings.Contains(err.Error(), "no upstream") || len(err.Error()) > 2000 {
		t.Errorf("a proxy's error: %.200v", err)
	}
	if _, err := do(200, "hunter2", "Content-Type", "text/html"); !OutcomeUnknown(err) || !strings.Contains(err.Error(), "text/html") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a login page: %v", err)
	}
	if _, err := do(302, "", "Location", "/login"); err == nil || !strings.Contains(err.Error(), "302") {
		t.Errorf("a redirect: %v", err)
	}
}

func TestRetries(t *testing.T) {
	for _, tc := range []struct {
		name, method, subresource string
		code                      int
		retryAfter                string
		attempts                  int
	}{
		{"a throttled write", "PUT", "", 429, "2", maxAttempts},
		{"a read of a busy server", "GET", "", 503, "2", maxAttempts},
		{"a write that may have committed", "PUT", "", 503, "2", 1},
		{"an eviction", "POST", "eviction", 429, "2", 1},
		{"no Retry-After", "GET", "", 503, "", 1},
		{"a very long Retry-After", "GET", "", 429, "99999999999", 1},
	} {
		inBubble(t, tc.name, func(t *testing.T) {
			attempts, guarded, start := 0, 0, time.Now()
			c := clientFor(t, rest.Config{}, func(req *http.Request) (*http.Response, error) {
				attempts++
				if body, _ := io.ReadAll(req.Body); string(body) != "whole" {
					t.Errorf("attempt %d sent %q", attempts, body)
				}
				return answerWith(tc.code, "", "Retry-After", tc.retryAfter)
			})
			req := podRequest(tc.method)
			req.Subresource, req.Body, req.Guard = tc.subresource, []byte("whole"), func() error { guarded++; return nil }
			_, err := c.Do(t.Context(), req)
			if attempts != tc.attempts || guarded != attempts || time.Since(start) != time.Duration(attempts-1)*2*time.Second {
				t.Errorf("%d attempts, %d guarded, in %v", attempts, guarded, time.Since(start))
			}
			if OutcomeUnknown(err) != (tc.code >= 500) || (RetryAfter(err) > 0) != (tc.retryAfter != "") {
				t.Errorf("got %#v", err)
			}
		})
	}
}

func TestThrottling(t *testing.T) {
	answer := func(*http.Request) (*http.Response, error) { return answerWith(200, `{"items":[]}`) }
	for qps, want := range map[float32]time.Duration{-1: 0, 0: 0, 2: 9 * time.Second} {
		inBubble(t, fmt.Sprint("QPS ", qps), func(t *testing.T) {
			c, start := clientFor(t, rest.Config{QPS: qps, Burst: 2}, answer), time.Now()
			for range 20 {
				_, err := c.Do(t.Context(), podRequest("GET"))
				_, versionErr := c.Version(t.Context(), allPods)
				w, watchErr := c.Watch(t.Context(), allPods, WatchOptions{})
				if err := errors.Join(err, versionErr, watchErr); err != nil {
					t.Fatal(err)
				}
				w.Close()
			}
			if got := time.Since(start); got != want {
				t.Errorf("took %v, want %v", got, want)
			}
		})
	}
	inBubble(t, "the guard has the last word", func(t *testing.T) {
		sent, deadline := 0, time.Now().Add(time.Second/2)
		c := clientFor(t, rest.Config{QPS: 1, Burst: 1}, func(*http.Request) (*http.Response, error) { sent++; return answer(nil) })
		req := podRequest("PUT")
		req.Guard = func() error {
			if time.Now().After(deadline) {
				return context.DeadlineExceeded
			}
			return nil
		}
		_, first := c.Do(t.Context(), req)
		_, second := c.Do(t.Context(), req)
		if first != nil || !errors.Is(second, context.DeadlineExceeded) || sent != 1 || OutcomeUnknown(second) {
			t.Errorf("%d sent; %v, then %v", sent, first, second)
		}
	})
}

func TestTimeouts(t *testing.T) {
	var query url.Values
	hang := func(req *http.Request) (*http.Response, error) {
		query = req.URL.Query()
		return answerAndHang(req, `{"items":[{},{}`)
	}
	inBubble(t, "the configured one bounds requests", func(t *testing.T) {
		start := time.Now()
		_, err := clientFor(t, rest.Config{Timeout: 3 * time.Second}, hang).Do(t.Context(), podRequest("PUT"))
		if !errors.Is(err, context.DeadlineExceeded) || !OutcomeUnknown(err) || time.Since(start) != 3*time.Second || query.Get("timeout") != "3s" {
			t.Errorf("%v after %v, with %v", err, time.Since(start), query)
		}
	})
	inBubble(t, "and not watches", func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Hour, io.ErrClosedPipe)
		defer cancel()
		start := time.Now()
		w, err := clientFor(t, rest.Config{Timeout: 3 * time.Second}, hang).Watch(ctx, allPods, WatchOptions{After: "5"})
		if err != nil {
			t.Fatal(err)
		}
		defer w.Close()
		if _, err := w.Next(); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, io.ErrClosedPipe) || time.Since(start) != time.Hour || query.Has("timeout") {
			t.Errorf("%v after %v, with %v", err, time.Since(start), query)
		}
	})
	inBubble(t, "the same goes for that of a given HTTP client", func(t *testing.T) {
		c, err := NewOver(&http.Client{Transport: fakeTransport(hang), Timeout: time.Second}, &rest.Config{Host: "http://cluster.test"}, nil)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		start := time.Now()
		if _, err := c.Do(ctx, podRequest("GET")); time.Since(start) != time.Second {
			t.Errorf("a request gave %v after %v", err, time.Since(start))
		}
		w, err := c.Watch(ctx, allPods, WatchOptions{After: "5"})
		if err != nil {
			t.Fatal(err)
		}
		defer w.Close()
		if _, err := w.Next(); time.Since(start) != time.Hour {
			t.Errorf("a watch gave %v after %v", err, time.Since(start))
		}
	})
	inBubble(t, "a list gives up on a stalled server and not on a slow caller", func(t *testing.T) {
		start := time.Now()
		_, err := clientFor(t, rest.Config{}, hang).List(t.Context(), allPods, func(Object) error { time.Sleep(time.Hour); return nil })
		if !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != 2*time.Hour+stallLimit {
			t.Errorf("%v after %v", err, time.Since(start))
		}
	})
}

func TestOutcomeOfBrokenConnections(t *testing.T) {
	drop := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	dropping, untrusted := httptest.NewServer(drop), httptest.NewUnstartedServer(drop)
	untrusted.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	untrusted.StartTLS()
	defer dropping.Close()
	defer untrusted.Close()
	noRoute := func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no route") }
	for _, tc := range []struct {
		cfg     rest.Config
		unknown bool
		advice  string
	}{
		{rest.Config{Host: dropping.URL}, true, "check that the cluster is running"},
		{rest.Config{Host: dropping.URL, Dial: noRoute}, false, "no route; check that the cluster is running"},
		{rest.Config{Host: untrusted.URL}, false, "check the certificate authority"},
	} {
		_, err := clientFor(t, tc.cfg, nil).Do(t.Context(), podRequest("PUT"))
		if text := fmt.Sprint(err); OutcomeUnknown(err) != tc.unknown || !strings.Contains(text, tc.cfg.Host) || !strings.Contains(text, tc.advice) {
			t.Errorf("unknown: %v, from %v", OutcomeUnknown(err), err)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := clientFor(t, rest.Config{Host: dropping.URL}, nil).Do(ended, podRequest("PUT")); !errors.Is(err, context.Canceled) || OutcomeUnknown(err) {
		t.Errorf("cancelled beforehand: %v", err)
	}
}

func TestGzipOnlyWhereItPays(t *testing.T) {
	var compressed atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		compressed.Store(req.Header.Get("Accept-Encoding") == "gzip")
		if !compressed.Load() {
			_, _ = io.WriteString(w, `{"items":[{}]}`)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		zip := gzip.NewWriter(w)
		_, _ = io.WriteString(zip, `{"items":[{}]}`)
		_ = zip.Close()
	}))
	defer server.Close()
	remote := rest.Config{
		Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
		},
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
	}
	disabled := remote
	disabled.DisableCompression = true
	for name, cfg := range map[string]rest.Config{"remote": remote, "disabled": disabled, "loopback": {Host: server.URL}} {
		items := 0
		_, err := clientFor(t, cfg, nil).List(t.Context(), allPods, func(Object) error { items++; return nil })
		if err != nil || items != 1 || compressed.Load() != (name == "remote") {
			t.Errorf("%s: compressed %v, %d items, %v", name, compressed.Load(), items, err)
		}
	}
}

func TestConfigIsHonoured(t *testing.T) {
	var header http.Header
	var logged, handled bytes.Buffer
	cfg := rest.Config{
		Host: "http://cluster.test", UserAgent: "operator", BearerToken: "token", Impersonate: rest.ImpersonationConfig{UserName: "reader"},
		WrapTransport: func(http.RoundTripper) http.RoundTripper {
			return fakeTransport(func(req *http.Request) (*http.Response, error) {
				header = req.Header
				return answerWith(200, `{}`, "Warning", `299 - "v1 is old"`)
			})
		},
	}
	send := func() {
		t.Helper()
		c, err := New(&cfg, slog.New(slog.NewTextHandler(&logged, nil)))
		req := podRequest("GET")
		req.Format.Protobuf = true
		for i := 0; i < 3 && err == nil; i++ {
			_, err = c.Do(t.Context(), req)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	send()
	for name, want := range map[string]string{
		"User-Agent": "operator", "Authorization": "Bearer token", "Impersonate-User": "reader", "Accept": runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON,
	} {
		if got := header.Get(name); got != want {
			t.Errorf("%s: %q, want %q", name, got, want)
		}
	}
	cfg.ContentType, cfg.WarningHandler = runtime.ContentTypeJSON, rest.NewWarningWriter(&handled, rest.WarningWriterOptions{})
	send()
	if got := header.Get("Accept"); got != runtime.ContentTypeJSON {
		t.Errorf("Accept: %q", got)
	}
	if strings.Count(logged.String(), "v1 is old") != 1 || strings.Count(handled.String(), "v1 is old") != 3 {
		t.Errorf("logged %q, handled %q", &logged, &handled)
	}
	for _, bad := range []*rest.Config{nil, {Host: "a:b/c"}, {TLSClientConfig: rest.TLSClientConfig{CAData: []byte("no PEM")}}} {
		if _, err := New(bad, nil); err == nil {
			t.Errorf("accepted %v", bad)
		}
	}
}

func TestPaging(t *testing.T) {
	list := func(each func(Object) error, pages map[string]string) (string, error) {
		return clientFor(t, rest.Config{}, func(req *http.Request) (*http.Response, error) {
			query := req.URL.Query()
			if query.Has("resourceVersion") || query.Get("labelSelector") != "a in (b,c)" {
				t.Errorf("asked for %v", query)
			}
			if page, ok := pages[query.Get("continue")]; ok {
				return answerWith(200, page)
			}
			return answerWith(410, `{"kind":"Status","apiVersion":"v1","reason":"Expired","metadata":{"continue":"last"}}`)
		}).List(t.Context(), Selection{Resource: podResource, Labels: "a in (b,c)"}, each)
	}
	var got string
	collect := func(obj Object) error { got += string(obj.Data); return nil }
	pages := map[string]string{
		"":      `{"items":[{"a":1}],"metadata":{"resourceVersion":"7","continue":"empty"}}`,
		"empty": `{"items":[],"metadata":{"resourceVersion":"7","continue":"last"}}`,
		"last":  `{"items":[{"b":2}],"metadata":{"resourceVersion":"7"}}`,
	}
	if version, err := list(collect, pages); version != "7" || err != nil || got != `{"a":1}{"b":2}` {
		t.Errorf("%s at %q, %v", got, version, err)
	}
	if _, err := list(func(Object) error { return io.EOF }, pages); err != io.EOF { //nolint:errorlint // It must come back as it is.
		t.Errorf("the caller's error became %v", err)
	}
	pages["last"] = pages["empty"]
	if _, err := list(collect, pages); !IsUnreadable(err) {
		t.Errorf("endless pages: %v", err)
	}
	delete(pages, "empty")
	if _, err := list(collect, pages); !IsExpired(err) {
		t.Errorf("an expired page: %v", err)
	}
}

func TestResolve(t *testing.T) {
	const resources = `{"resources":[{"name":"pods/status","kind":"Pod"},{"name":"pods","kind":"Pod","namespaced":true},{"name":"pods/eviction","kind":"Eviction"}]}`
	var code, requests atomic.Int32
	slowServer := func(t *testing.T) *Client {
		code.Store(200)
		requests.Store(0)
		return clientFor(t, rest.Config{}, func(req *http.Request) (*http.Response, error) {
			requests.Add(1)
			code := int(code.Load())
			select {
			case <-time.After(time.Second):
				return answerWith(code, resources)
			case <-req.Context().Done():
				return nil, req.Context().Err()
			}
		})
	}
	wantPod := func(t *testing.T, c *Client) {
		if got, err := c.Resolve(t.Context(), podResource.Kind); got != podResource || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	wantRequests := func(t *testing.T, want int32) {
		t.Helper()
		if got := requests.Swap(0); got != want {
			t.Errorf("%d requests, want %d", got, want)
		}
	}
	eviction := corev1.SchemeGroupVersion.WithKind("Eviction")

	inBubble(t, "callers share requests, and hits need none", func(t *testing.T) {
		c := slowServer(t)
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() { wantPod(t, c) })
		}
		callers.Wait()
		wantPod(t, c)
		wantRequests(t, 1)
		for range 20 {
			callers.Go(func() {
				if _, err := c.Resolve(t.Context(), eviction); !meta.IsNoMatchError(err) {
					t.Errorf("a subresource's kind: %v", err)
				}
			})
		}
		callers.Wait()
		wantRequests(t, 2)
		c.Forget(podResource.Kind)
		wantPod(t, c)
		wantRequests(t, 1)
	})
	inBubble(t, "an answer from before the kind came does not count", func(t *testing.T) {
		c := slowServer(t)
		code.Store(404)
		go func() {
			if _, err := c.Resolve(t.Context(), podResource.Kind); !meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
				t.Errorf("a missing group: %v", err)
			}
		}()
		synctest.Wait()
		code.Store(200)
		wantPod(t, c)
		synctest.Wait()
	})
	inBubble(t, "one caller's cancellation is its own", func(t *testing.T) {
		c := slowServer(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		go func() {
			if _, err := c.Resolve(ctx, podResource.Kind); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the impatient caller: %v", err)
			}
		}()
		synctest.Wait()
		wantPod(t, c)
	})
	inBubble(t, "a broken group is not a missing one", func(t *testing.T) {
		c := slowServer(t)
		wantPod(t, c)
		code.Store(503)
		if _, err := c.Resolve(t.Context(), eviction); !apierrors.IsServiceUnavailable(err) {
			t.Errorf("got %v", err)
		}
		wantPod(t, c)
	})
	inBubble(t, "a malformed kind is not asked about", func(t *testing.T) {
		c := slowServer(t)
		for _, kind := range []schema.GroupVersionKind{{Kind: "Pod"}, {Group: "..", Version: "v1", Kind: "Pod"}} {
			if _, err := c.Resolve(t.Context(), kind); err == nil {
				t.Errorf("resolved %v", kind)
			}
		}
		wantRequests(t, 0)
	})
}
