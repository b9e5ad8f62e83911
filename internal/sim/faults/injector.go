package faults

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// An Injector holds rules and a log of requests. It is safe for concurrent use,
// and needs no cleanup: what it starts ends with the request it belongs to.
type Injector struct {
	alive context.Context // ends at Sever
	sever context.CancelFunc

	serials atomic.Uint64

	mu         sync.Mutex
	rules      []*Rule // that can still apply, oldest first
	log        []*Request
	streams    map[*stream]struct{}
	selections map[selectionKey]*selection
}

// New returns an Injector with no rules. Under synctest, call it in the bubble.
func New() *Injector {
	f := &Injector{streams: map[*stream]struct{}{}, selections: map[selectionKey]*selection{}}
	f.alive, f.sever = context.WithCancel(context.Background())
	return f
}

// Wrap returns a copy of cfg whose requests pass through f. One Injector may wrap several.
func (f *Injector) Wrap(cfg *rest.Config) *rest.Config {
	var prefix string
	if server, _, err := rest.DefaultServerUrlFor(cfg); err == nil { // the client will report a bad address
		prefix = strings.TrimRight(server.Path, "/")
	}
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &transport{f: f, next: next, prefix: prefix}
	})
	return cfg
}

// Sever cuts the client off for good, as if its process had died. Open watches
// break, requests in flight get no reply, and no later one reaches the server.
// A restarted client needs a new Injector.
func (f *Injector) Sever() {
	f.sever()
	f.CutWatches(Match{})
}

// Severed reports whether Sever has been called.
func (f *Injector) Severed() bool { return f.alive.Err() != nil }

// Requests returns the logged requests that m selects, in the order they were
// made. It includes those that a fault kept from the server, and those still waiting.
func (f *Injector) Requests(m Match) []Request {
	f.mu.Lock()
	all := make([]Request, len(f.log))
	for i, req := range f.log {
		all[i] = *req
	}
	f.mu.Unlock()
	return slices.DeleteFunc(all, func(req Request) bool { return !m.selects(req) })
}

// ClearLog forgets the requests made so far.
func (f *Injector) ClearLog() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.log = nil
}

// record logs req, and returns a function that edits the entry.
func (f *Injector) record(req Request) (amend func(func(*Request))) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.log = append(f.log, &req)
	return func(edit func(*Request)) {
		f.mu.Lock()
		defer f.mu.Unlock()
		edit(&req)
	}
}
