package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/external/api/v1"
	"github.com/settle-k8s/settle/examples/external/records"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// A world is one test's namespace, with one Record, and a record service of its own.
type world struct {
	*harness.Env
	key     settle.Key
	backend http.Handler
	service *records.Client

	down           atomic.Bool // the service answers 503
	polls, creates atomic.Int64
	crashOnCreate  atomic.Pointer[faults.Injector] // is severed once the service has stored a record
}

func newWorld(t *testing.T, cfg *rest.Config) *world {
	t.Helper()
	scheme := runtime.NewScheme()
	harness.Must(t, errors.Join(v1.AddToScheme(scheme), corev1.AddToScheme(scheme)))
	e := harness.New(t, cfg, harness.Options{Scheme: scheme})
	w := &world{Env: e, key: e.Key("greeting"), backend: records.NewServer()}

	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	var err error
	w.service, err = records.NewClient(server.URL)
	w.OK(err)
	return w
}

func (w *world) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	if w.down.Load() {
		rw.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	switch r.Method {
	case http.MethodGet:
		w.polls.Add(1)
	case http.MethodPost:
		w.creates.Add(1)
		if f := w.crashOnCreate.Swap(nil); f != nil {
			defer f.Sever() // the reply is still buffered
		}
	}
	w.backend.ServeHTTP(rw, r)
}

// start runs a controller until it is stopped or the test ends.
func (w *world) start() *harness.Operator {
	w.Helper()
	return w.NewOperator(func(cfg *rest.Config, opts settle.Options) (*settle.Manager, error) {
		return newManager(cfg, opts, controller{w.service, 200 * time.Millisecond})
	}, w.Config).Launch()
}

func (w *world) record(value string) *v1.Record {
	return &v1.Record{ObjectMeta: w.Meta(w.key.Name), Spec: v1.RecordSpec{Value: value}}
}

func (w *world) apply(value string) {
	w.Helper()
	w.OK(w.User.Apply(w.Context(), w.record(value)))
}

// await waits until the condition is true at the Record's generation, and its status shows observed.
func (w *world) await(condition string, observed v1.Observation) {
	w.Helper()
	harness.Await(w, w.key, func(r *v1.Record) error {
		s := r.Status
		if !meta.IsStatusConditionTrue(s.Conditions, condition) || s.ObservedGeneration != r.Generation || s.Observed == nil || *s.Observed != observed {
			return fmt.Errorf("got %+v with %+v, want %s with %+v", s, s.Observed, condition, observed)
		}
		return nil
	})
}

// checkOutside checks the values of all the service's records.
func (w *world) checkOutside(values ...string) {
	w.Helper()
	reply := httptest.NewRecorder()
	w.backend.ServeHTTP(reply, httptest.NewRequestWithContext(w.Context(), http.MethodGet, "/records", nil))
	var all []records.Record
	w.OK(json.Unmarshal(reply.Body.Bytes(), &all))
	if !slices.EqualFunc(all, values, func(r records.Record, value string) bool { return r.Value == value }) {
		w.Fatalf("the service holds %+v, want %q", all, values)
	}
}
