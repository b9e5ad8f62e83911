package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/external/api/v1"
	"github.com/settle-k8s/settle/examples/external/records"
	"github.com/settle-k8s/settle/internal/sim/faults"
)

// A world is one test's namespace, with one Record, and a record service of its own.
type world struct {
	*testing.T
	cfg     *rest.Config
	client  *settle.Client // of a manager that never runs, so it reads live
	key     settle.Key
	backend http.Handler
	service *records.Client

	down           atomic.Bool // the service answers 503
	polls, creates atomic.Int64
	crashOnCreate  atomic.Pointer[faults.Injector] // is severed once the service has stored a record
}

func newWorld(t *testing.T, cfg *rest.Config) *world {
	t.Helper()
	w := &world{T: t, cfg: cfg, backend: records.NewServer()}
	scheme := runtime.NewScheme()
	w.must(v1.AddToScheme(scheme))
	w.must(corev1.AddToScheme(scheme))
	mgr, err := settle.NewManager(cfg, settle.Options{Name: "test", Scheme: scheme})
	w.must(err)
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	w.must(mgr.Client().Create(t.Context(), ns))
	w.client, w.key = mgr.Client(), settle.Key{Namespace: ns.Name, Name: "greeting"}

	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	w.service, err = records.NewClient(server.URL)
	w.must(err)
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

// start runs a controller until stop is called or the test ends.
func (w *world) start() (f *faults.Injector, stop func()) {
	w.Helper()
	f = faults.New()
	opts := settle.Options{Namespaces: []string{w.key.Namespace}, Logger: slog.New(slog.NewTextHandler(w.Output(), nil))}
	mgr, err := newManager(f.Wrap(w.cfg), opts, controller{w.service, 200 * time.Millisecond})
	w.must(err)
	ctx, cancel := context.WithCancel(w.Context())
	done := make(chan error, 1)
	go func() { done <- mgr.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		w.must(<-done)
	})
	w.Cleanup(stop)
	return f, stop
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// eventually waits until check returns nil.
func (w *world) eventually(check func() error) {
	w.Helper()
	var last error
	if wait.PollUntilContextTimeout(w.Context(), 50*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	}) != nil {
		w.Fatal(last)
	}
}

func (w *world) record(value string) *v1.Record {
	return &v1.Record{ObjectMeta: metav1.ObjectMeta{Namespace: w.key.Namespace, Name: w.key.Name}, Spec: v1.RecordSpec{Value: value}}
}

func (w *world) apply(value string) {
	w.Helper()
	w.must(w.client.Apply(w.Context(), w.record(value)))
}

func (w *world) get() (*v1.Record, error) {
	return settle.Get[*v1.Record](w.Context(), w.client, w.key)
}

// await waits until the condition is true at the Record's generation, and its status shows observed.
func (w *world) await(condition string, observed v1.Observation) {
	w.Helper()
	w.eventually(func() error {
		r, err := w.get()
		if err != nil {
			return err
		}
		s := r.Status
		if !meta.IsStatusConditionTrue(s.Conditions, condition) || s.ObservedGeneration != r.Generation || s.Observed == nil || *s.Observed != observed {
			return fmt.Errorf("got %+v with %+v, want %s with %+v", s, s.Observed, condition, observed)
		}
		return nil
	})
}

func (w *world) awaitGone() {
	w.Helper()
	w.eventually(func() error {
		r, err := w.get()
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err == nil:
			return fmt.Errorf("the Record is still there: %+v", r.Status)
		}
		return err
	})
}

// checkOutside checks the values of all the service's records.
func (w *world) checkOutside(values ...string) {
	w.Helper()
	reply := httptest.NewRecorder()
	w.backend.ServeHTTP(reply, httptest.NewRequestWithContext(w.Context(), http.MethodGet, "/records", nil))
	var all []records.Record
	w.must(json.Unmarshal(reply.Body.Bytes(), &all))
	if !slices.EqualFunc(all, values, func(r records.Record, value string) bool { return r.Value == value }) {
		w.Fatalf("the service holds %+v, want %q", all, values)
	}
}
