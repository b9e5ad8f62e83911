package reflector

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/sim/faults"
)

var (
	widgets = faults.Match{Resource: "widgets"}
	watches = faults.Match{Verb: "watch"}
)

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A rig is a reflector and a store, connected to a server through a fault injector.
type rig struct {
	*Reflector
	t      tester
	server *server
	faults *faults.Injector
	store  *store.Store

	observe   func(store.Change)
	transform func(wire.Object) (wire.Object, error)
	configure func(*Config)

	mu      sync.Mutex
	reports []error
	logged  bytes.Buffer
}

func newRig(t tester, names ...string) *rig {
	r := &rig{t: t, server: newServer(), faults: faults.New()}
	for _, name := range names {
		r.server.put(name)
	}
	return r
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.Write(line)
}

// start runs the reflector until it blocks. It stops with ctx.
func (r *rig) start(ctx context.Context) (stopped <-chan struct{}) {
	log := slog.New(slog.NewTextHandler(r, nil))
	client, err := wire.New(r.faults.Wrap(&rest.Config{Host: "http://cluster.test", Transport: r.server}), log)
	if err != nil {
		r.t.Fatalf("%v", err)
	}
	r.store = store.New(store.Config{Kind: widgetKind, Observe: r.observe})
	cfg := Config{Client: client, Store: r.store, Log: log, Kind: widgetKind, Transform: r.transform, Health: func(err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.reports = append(r.reports, err)
	}}
	if r.configure != nil {
		r.configure(&cfg)
	}
	r.Reflector = newSeeded(cfg, 1)
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.Run(ctx)
	}()
	synctest.Wait()
	return done
}

// pass lets time go by, and everything that it brings about happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func widgetOf(e *store.Entry) widget {
	if e == nil {
		return widget{}
	}
	version, _ := strconv.Atoi(e.ResourceVersion())
	return widget{e.Key().Name, string(e.UID()), version}
}

func (r *rig) stored() map[string]widget {
	r.t.Helper()
	entries, _, err := r.store.List(store.Query{})
	if err != nil {
		r.t.Fatalf("%v", err)
	}
	stored := map[string]widget{}
	for _, e := range entries {
		stored[e.Key().Name] = widgetOf(e)
	}
	return stored
}

func (r *rig) wantInSync() {
	r.t.Helper()
	synctest.Wait()
	if got, want := r.stored(), r.server.contents(); !maps.Equal(got, want) {
		r.t.Fatalf("the store holds %v, the server %v; requests: %v", got, want, r.requests())
	}
}

// requests names each request for widgets so far.
func (r *rig) requests() (names []string) {
	for _, req := range r.faults.Requests(widgets) {
		switch q := req.Query; {
		case q.Has("sendInitialEvents"):
			names = append(names, "stream")
		case req.Verb == "watch":
			names = append(names, "watch@"+q.Get("resourceVersion"))
		case q.Get("limit") == "1":
			names = append(names, "verify")
		default:
			names = append(names, "page")
		}
	}
	return names
}

// wantRequests checks the requests since its last call.
func (r *rig) wantRequests(want string) {
	r.t.Helper()
	synctest.Wait()
	if got := strings.Join(r.requests(), " "); got != want {
		r.t.Fatalf("requests: got %q, want %q", got, want)
	}
	r.faults.ClearLog()
}

func (r *rig) healthReports() []error {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.reports)
}

// wantHealth checks all reports so far, as "ok" and "failed", with runs of failures as one.
func (r *rig) wantHealth(want string) {
	r.t.Helper()
	var words []string
	for _, err := range r.healthReports() {
		if err == nil {
			words = append(words, "ok")
		} else if len(words) == 0 || words[len(words)-1] == "ok" {
			words = append(words, "failed")
		}
	}
	if got := strings.Join(words, " "); got != want {
		r.t.Fatalf("health: got %q, want %q: %v", got, want, r.healthReports())
	}
}

func (r *rig) wantLogged(text string, times int) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Count(r.logged.String(), text); got != times {
		r.t.Fatalf("%q was logged %d times, want %d:\n%s", text, got, times, &r.logged)
	}
}
