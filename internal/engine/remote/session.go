package remote

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/owner"
)

const (
	// drainTimeout is how long requests that were sent with replaced credentials have to end.
	drainTimeout = time.Minute
	maxChecks    = 16 // at once
)

// A session is one unbroken spell of being connected to one cluster. Its requests
// never reach another: once it has ended they fail, those under way included.
type session struct {
	id   owner.ClusterID
	host string
	base *rest.Config // for its clusters, without a transport
	next http.RoundTripper

	// The rest is for another cluster.
	link     *link
	endpoint atomic.Pointer[endpoint]
	ended    context.Context
	end      context.CancelCauseFunc
	watches  sync.Map // the *http.Requests that are open
}

// homeSession shares the operator's own credentials among tenants. It is never down.
func homeSession(pool Config) (*session, error) {
	home := rest.CopyConfig(pool.Home)
	home.Wrap(pool.Measure)
	next, err := rest.TransportFor(home)
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(home)
	if err != nil {
		return nil, err
	}
	return &session{next: next, end: func(error) {}, base: &rest.Config{
		Host: server.String(), UserAgent: home.UserAgent, ContentConfig: home.ContentConfig, Timeout: home.Timeout, DisableCompression: home.DisableCompression,
		QPS: home.QPS, Burst: home.Burst, RateLimiter: home.RateLimiter, WarningHandler: home.WarningHandler, WarningHandlerWithContext: home.WarningHandlerWithContext,
	}}, nil
}

func newSession(l *link, id owner.ClusterID) *session {
	s := &session{id: id, host: l.endpoint.config.Host, link: l, base: &rest.Config{Host: l.endpoint.base.String(), UserAgent: l.pool.Home.UserAgent, DisableCompression: l.endpoint.config.DisableCompression}}
	s.next = s
	s.ended, s.end = context.WithCancelCause(context.Background())
	return s
}

// configFor returns a configuration that acts as account, if there is one.
func (s *session) configFor(account owner.Name) *rest.Config {
	cfg := *s.base
	cfg.Transport = impersonating(s.next, account)
	return &cfg
}

// use swaps the credentials. Watches resume with the new ones from where they were, so nothing is listed again.
func (s *session) use(e *endpoint) {
	old := s.endpoint.Swap(e)
	if old == nil || old == e {
		return
	}
	old.retire()
	drained, cancel := context.WithTimeout(s.ended, drainTimeout)
	context.AfterFunc(drained, func() { cancel(); old.close() })
}

// couldBeWatchedBy reports whether the server lets e's credentials open each of the session's watches.
func (s *session) couldBeWatchedBy(ctx context.Context, e *endpoint) bool {
	var group errgroup.Group
	group.SetLimit(maxChecks)
	for open := range s.watches.Range {
		req := open.(*http.Request).Clone(ctx)
		req.URL.RawQuery = "watch=true&resourceVersion=1&timeoutSeconds=1" // only the status matters
		group.Go(func() error {
			resp, err := e.transport.RoundTrip(req)
			if err != nil {
				return err
			}
			if resp.Body.Close(); resp.StatusCode == http.StatusForbidden {
				return errRefused
			}
			return nil
		})
	}
	return group.Wait() == nil
}

// RoundTrip has the link probed when a request fails, and returns a Blocked error for one that got no answer.
func (s *session) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := context.Cause(s.ended); err != nil {
		return nil, err
	}
	e := s.endpoint.Load()
	ctx, cancel := context.WithCancel(req.Context())
	body := &body{cancel: cancel, stops: []func() bool{context.AfterFunc(s.ended, cancel)}}
	if req.URL.Query().Has("watch") {
		s.watches.Store(req, nil)
		body.retired, body.stops = e.retired, append(body.stops, context.AfterFunc(e.retired, cancel), func() bool { s.watches.Delete(req); return true })
	}
	resp, err := e.transport.RoundTrip(req.WithContext(ctx))
	if err == nil {
		if resp.StatusCode == http.StatusUnauthorized {
			s.suspect()
		}
		body.ReadCloser, resp.Body = resp.Body, body
		return resp, nil
	}
	switch body.release(); {
	case req.Context().Err() != nil:
		return nil, err
	case s.ended.Err() != nil:
		return nil, context.Cause(s.ended)
	}
	s.suspect()
	return nil, unreachable(s.link.target, err, true)
}

// suspect has the link probed now, unless a probe has just failed.
func (s *session) suspect() {
	s.link.pool.mu.Lock()
	defer s.link.pool.mu.Unlock()
	if s.link.session == s && s.link.failures == 0 {
		s.link.probe()
	}
}

// A body keeps its request's context alive until it is closed.
type body struct {
	io.ReadCloser
	cancel  context.CancelFunc
	stops   []func() bool
	retired context.Context // of a watch
}

// Read says why a watch whose credentials were replaced has ended, so that it resumes at once.
func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && b.retired != nil && b.retired.Err() != nil {
		err = wire.ErrNewCredentials
	}
	return n, err
}

func (b *body) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

func (b *body) release() {
	for _, stop := range b.stops {
		stop()
	}
	b.cancel()
}
