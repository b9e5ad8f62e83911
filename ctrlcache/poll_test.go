package ctrlcache_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/settle-k8s/settle/internal/sim/faults"
)

func configMapWatches() faults.Match { return faults.Match{Verb: "watch", Resource: "configmaps"} }

// syncedWithin fails where a read would wait for ever.
func (e *env) syncedWithin(d time.Duration, c cache.Cache) cache.Informer {
	e.Helper()
	ctx, cancel := context.WithTimeout(e.Context(), d)
	defer cancel()
	informer, err := c.GetInformer(ctx, &corev1.ConfigMap{})
	e.OK(err)
	return informer
}

func TestAKindThatCannotBeWatchedIsListed(t *testing.T) {
	for _, code := range []int{http.StatusForbidden, http.StatusMethodNotAllowed} {
		t.Run(http.StatusText(code), func(t *testing.T) {
			onBoth(t, func(e *env) {
				e.put("a", "1")
				refused := e.faults.Always(configMapWatches(), faults.Fail(code))
				c := e.running(cache.Options{})
				r := e.record(e.syncedWithin(time.Second, c))
				e.wantList(c, "a=1")

				e.pass(5 * time.Minute)
				e.faults.ClearLog()
				e.put("b", "1")
				e.delete("a")
				e.pass(2 * time.Minute)
				e.wantList(c, "b=1")
				if calls := r.take(); !slices.Contains(calls, "add b=1") || !slices.Contains(calls, "delete tombstone a=1") {
					e.Errorf("the handler got %q", calls)
				}
				whole := func(r faults.Request) bool { return r.Query.Get("limit") != "1" }
				if lists := e.faults.Requests(faults.Match{Verb: "list", Resource: "configmaps", If: whole}); len(lists) > 10 {
					e.Errorf("it listed %d times in two minutes", len(lists))
				}

				refused.Lift()
				e.pass(2 * time.Minute)
				r.take()
				e.put("b", "2")
				e.pass(2 * time.Minute)
				r.want("b=1 to b=2")
			})
		})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// metrics.k8s.io answers like this.
func TestAKindWithoutVersionsIsListed(t *testing.T) {
	onBoth(t, func(e *env) {
		var value atomic.Int64
		e.faults.Always(configMapWatches(), faults.Fail(http.StatusMethodNotAllowed))
		e.cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(req *http.Request) (*http.Response, error) {
				if !strings.HasSuffix(req.URL.Path, "/configmaps") || req.URL.Query().Has("watch") {
					return next.RoundTrip(req)
				}
				reply := httptest.NewRecorder()
				reply.Header().Set("Content-Type", "application/json")
				_, err := fmt.Fprintf(reply, `{"kind":"ConfigMapList","apiVersion":"v1","metadata":{},`+
					`"items":[{"metadata":{"name":"a","namespace":"default"},"data":{"value":"%d"}}]}`, value.Load())
				return reply.Result(), err
			})
		})
		c := e.running(cache.Options{})
		r := e.record(e.syncedWithin(time.Second, c))
		e.wantList(c, "a=0")
		value.Store(1)
		e.pass(2 * time.Minute)
		e.wantList(c, "a=1")
		if calls := r.take(); !slices.Contains(calls, "a=0 to a=1") {
			e.Errorf("the handler got %q", calls)
		}
	})
}
