package wire

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/wait"
)

const (
	maxAttempts = 10
	// A longer Retry-After is for the caller to wait out.
	maxRetryAfter = 30 * time.Second
	// stallLimit is how long a list or discovery may go without a byte. It is
	// above the server's own request timeout, so it ends only what is lost.
	stallLimit = 65 * time.Second
)

// A call is an HTTP request, and how to treat it.
type call struct {
	method, path        string
	query               url.Values
	accept, contentType string
	body                []byte

	resource schema.GroupResource // with name, for errors that come without a Status
	name     string

	guard       func() error
	stallLimit  time.Duration // 0: none
	noRetry     bool
	unthrottled bool
	endless     bool // exempt from the configured timeout
}

// send returns a 2xx response, which the caller closes, or an error.
func (c *Client) send(ctx context.Context, call call) (*response, error) {
	if err := c.admit(ctx, call); err != nil {
		return nil, err
	}
	done := wait.ForReply(ctx) // not before: more requests would only lengthen the rate limit's queue
	resp, err := c.sendAdmitted(ctx, call)
	if err != nil {
		done()
		return nil, err
	}
	resp.closed = done
	return resp, nil
}

func (c *Client) sendAdmitted(ctx context.Context, call call) (*response, error) {
	for attempt := 1; ; attempt++ {
		resp, err := c.attempt(ctx, call)
		if err != nil {
			return nil, err
		}
		if resp.code >= 200 && resp.code < 300 {
			return resp, nil
		}
		refusal := resp.refusal(call)
		resp.close()
		pause, ok := call.retryAfter(refusal)
		if !ok || attempt == maxAttempts || !timeFor(ctx, pause) {
			return nil, refusal
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, fmt.Errorf("%w while waiting to retry after: %w", ctx.Err(), refusal)
		}
		if err := c.admit(ctx, call); err != nil {
			return nil, err
		}
	}
}

// admit returns nil once an attempt may be sent.
func (c *Client) admit(ctx context.Context, call call) error {
	if c.limiter != nil && !call.unthrottled {
		if err := c.limiter.Wait(ctx); err != nil {
			return &limitError{err}
		}
	}
	if call.guard != nil {
		if err := call.guard(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (call call) retryAfter(refusal *apierrors.StatusError) (time.Duration, bool) {
	code, pause := refusal.ErrStatus.Code, RetryAfter(refusal)
	safe := code == http.StatusTooManyRequests || code >= 500 && call.method == http.MethodGet && !IsVersionTooLarge(refusal)
	return pause, safe && !call.noRetry && pause > 0 && pause <= maxRetryAfter
}

func timeFor(ctx context.Context, d time.Duration) bool {
	deadline, ok := ctx.Deadline()
	return !ok || time.Until(deadline) > d
}

// attempt sends call once, and returns whatever the server answers.
func (c *Client) attempt(ctx context.Context, call call) (*response, error) {
	resp := c.newResponse(ctx, call)
	ctx = resp.ctx
	var progress connectionProgress
	if call.method != http.MethodGet {
		ctx = progress.trace(ctx)
	}
	req, err := c.newRequest(ctx, call)
	if err != nil {
		resp.close()
		return nil, err
	}
	answer, err := c.http.Do(req) //nolint:bodyclose // resp takes it over.
	if err != nil {
		err = &connectionError{server: &c.base, err: resp.explain(err), sent: progress.mayHaveSent(err)}
		resp.close()
		return nil, err
	}
	resp.begin(answer)
	c.handleWarnings(ctx, answer.Header)
	return resp, nil
}

func (c *Client) newRequest(ctx context.Context, call call) (*http.Request, error) {
	query := call.query
	if c.timeout > 0 && !call.endless && !query.Has("timeout") {
		query = url.Values{"timeout": {c.timeout.String()}}
		maps.Copy(query, call.query)
	}
	target := c.base
	target.Path += call.path
	target.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, call.method, target.String(), bytes.NewReader(call.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", call.accept)
	if call.contentType != "" {
		req.Header.Set("Content-Type", call.contentType)
	}
	// Left to itself the transport asks for gzip and undoes it, below any wrapper that reads bodies.
	if c.noGzip {
		req.Header.Set("Accept-Encoding", "identity")
	}
	return req, nil
}
