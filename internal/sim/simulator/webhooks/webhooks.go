// Package webhooks calls admission and conversion webhooks for the simulated API
// server. They are HTTP handlers in this process, and are found by their path alone.
package webhooks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

const (
	// firstWait is how long a webhook that has never been served is waited for, once.
	firstWait = time.Second
	// restartWait is how long each call waits for a webhook whose server has stopped.
	restartWait = 30 * time.Second
	// stopWait is how long a server may take to stop, for its last refusals not to count.
	stopWait = 5 * time.Second
)

var errNeverServed = errors.New("nothing has served it")

// A Caller holds the webhooks of one server. It is safe for concurrent use.
type Caller struct {
	// Registry must be set before the first call.
	Registry *registry.Registry
	running  context.Context

	mu       sync.Mutex
	servers  []*server
	changed  chan struct{}   // closed, and replaced, when a server starts
	known    map[string]bool // by path: true if it has been served, and false if it was waited for in vain
	uncalled []string
	reviews  int
}

type server struct {
	handlers map[string]http.Handler
	ctx      context.Context // ends as it begins to stop
	stopped  chan struct{}
}

// stops reports whether s was on its way out, and waits for it to have gone.
func (s *server) stops() bool {
	if s.ctx.Err() == nil {
		return false
	}
	select {
	case <-s.stopped:
		return true
	case <-time.After(stopWait):
		return false
	}
}

// New returns a Caller whose calls and waits end with running.
func New(running context.Context) *Caller {
	return &Caller{running: running, changed: make(chan struct{}), known: map[string]bool{}}
}

// Serve has handlers called, by path, until stop is. The end of ctx says that stop is near.
func (c *Caller) Serve(ctx context.Context, handlers map[string]http.Handler) (stop func()) {
	s := &server{handlers, ctx, make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.servers = append(c.servers, s)
	for path := range handlers {
		c.known[path] = true
	}
	close(c.changed)
	c.changed = make(chan struct{})
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.servers = slices.DeleteFunc(c.servers, func(other *server) bool { return other == s })
		close(s.stopped)
	})
}

// Served reports whether anything has ever served a webhook.
func (c *Caller) Served() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(slices.Collect(maps.Values(c.known)), true)
}

// Uncalled names the webhooks that a request matched, and that were passed over since nothing has served them.
func (c *Caller) Uncalled() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.uncalled)
}

func (c *Caller) passOver(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.uncalled, name) {
		c.uncalled = append(c.uncalled, name)
	}
}

// await returns the servers of a path, the latest first, once there is one.
func (c *Caller) await(path string) (servers []*server, err error) {
	for start := time.Now(); ; {
		c.mu.Lock()
		for _, s := range slices.Backward(c.servers) {
			if s.handlers[path] != nil {
				servers = append(servers, s)
			}
		}
		served, seen := c.known[path]
		wait, changed := restartWait-time.Since(start), c.changed
		if !served {
			if wait = firstWait - time.Since(start); seen || wait <= 0 {
				c.known[path], err = false, errNeverServed
			}
		}
		c.mu.Unlock()
		if len(servers) > 0 || err != nil {
			return servers, err
		}
		if wait <= 0 {
			return nil, fmt.Errorf("the server of %s has stopped", path)
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-c.running.Done():
			return nil, c.running.Err()
		}
	}
}

// nextUID names a review.
func (c *Caller) nextUID() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reviews++
	return fmt.Sprintf("00000000-0000-4000-8000-%012d", c.reviews)
}

// pathOf returns the path of a client configuration, which has a URL or a Service.
func pathOf(address, servicePath *string) string {
	if address != nil {
		if parsed, err := url.Parse(*address); err == nil && parsed.Path != "" {
			return parsed.Path
		}
	}
	if servicePath != nil && *servicePath != "" {
		return *servicePath
	}
	return "/"
}

// post sends a review to a handler, and returns the one that comes back.
func post[Review any](ctx context.Context, handler http.Handler, path string, timeout time.Duration, review Review) (reply Review, err error) {
	body, err := json.Marshal(review)
	if err != nil {
		return reply, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, path, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	req.Header.Set("Content-Type", runtime.ContentTypeJSON)
	response, done := httptest.NewRecorder(), make(chan error, 1)
	go func() {
		defer func() {
			if value := recover(); value != nil {
				done <- fmt.Errorf("its handler panicked: %v", value)
			}
			close(done)
		}()
		handler.ServeHTTP(response, req)
	}()
	select {
	case err = <-done:
	case <-ctx.Done():
		return reply, ctx.Err()
	}
	switch {
	case err != nil:
		return reply, err
	case response.Code != http.StatusOK:
		return reply, fmt.Errorf("it answered with %d: %s", response.Code, bytes.TrimSpace(response.Body.Bytes()))
	}
	err = json.Unmarshal(response.Body.Bytes(), &reply)
	return reply, err
}
