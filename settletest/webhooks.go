package settletest

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/server/endpoint"
)

// A WebhookServer takes the place of controller-runtime's, and has the simulator
// call its webhooks in memory. Checker is healthz.Checker, which is a parameter
// so that this package need not import any version of controller-runtime:
//
//	manager.Options{WebhookServer: &settletest.WebhookServer[healthz.Checker]{Config: cfg}}
//
// The webhooks of a settle manager need none of this.
type WebhookServer[Checker ~func(*http.Request) error] struct {
	// Config is the one that [Run.Start] passes to the controller.
	Config *rest.Config

	mu       sync.Mutex
	mux      http.ServeMux
	handlers map[string]http.Handler
	serve    func() (stop func()) // set while it is started
	stop     func()
}

// Register adds a webhook. It panics if the path is taken, as controller-runtime's does.
func (s *WebhookServer[Checker]) Register(path string, hook http.Handler) {
	s.mux.Handle(path, hook)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handlers == nil {
		s.handlers = map[string]http.Handler{}
	}
	if s.handlers[path] = hook; s.serve != nil {
		defer s.stop()
		s.stop = s.serve()
	}
}

// Start serves the webhooks until ctx ends.
func (s *WebhookServer[Checker]) Start(ctx context.Context) error {
	host := endpoint.HostOf(s.Config)
	if host == nil {
		return errors.New("a settletest.WebhookServer works only on the simulator; set its Config to the one that Start passes, or on a real cluster use controller-runtime's server")
	}
	s.mu.Lock()
	s.serve = func() func() { return host.ServeWebhooks(ctx, maps.Clone(s.handlers)) }
	s.stop = s.serve()
	s.mu.Unlock()
	<-ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	s.serve = nil
	return nil
}

// StartedChecker returns a check that passes while the webhooks are served.
func (s *WebhookServer[Checker]) StartedChecker() Checker {
	return func(*http.Request) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.serve == nil {
			return errors.New("the webhook server has not started")
		}
		return nil
	}
}

// WebhookMux holds the webhooks that were registered.
func (s *WebhookServer[Checker]) WebhookMux() *http.ServeMux { return &s.mux }

// NeedLeaderElection returns false: every replica serves webhooks.
func (*WebhookServer[Checker]) NeedLeaderElection() bool { return false }
