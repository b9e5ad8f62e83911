package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A response is one attempt's reply, with the timers that bound it.
type response struct {
	code   int
	header http.Header
	length int64 // -1: unknown
	body   io.ReadCloser
	server *url.URL
	closed func() // may be nil

	ctx        context.Context
	cancel     context.CancelCauseFunc
	deadline   *time.Timer // nil: none
	stall      *time.Timer // nil: none. It runs only while we wait for the server.
	stallLimit time.Duration
}

func (c *Client) newResponse(ctx context.Context, call call) *response {
	r := &response{server: &c.base, stallLimit: call.stallLimit}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	if c.timeout > 0 && !call.endless {
		r.deadline = time.AfterFunc(c.timeout, func() {
			r.cancel(fmt.Errorf("the rest.Config's timeout of %v passed: %w", c.timeout, context.DeadlineExceeded))
		})
	}
	if r.stallLimit > 0 {
		r.stall = time.AfterFunc(r.stallLimit, func() {
			r.cancel(fmt.Errorf("it sent nothing for %v: %w", r.stallLimit, os.ErrDeadlineExceeded))
		})
	}
	return r
}

func (r *response) begin(answer *http.Response) {
	r.code, r.header, r.length, r.body = answer.StatusCode, answer.Header, answer.ContentLength, answer.Body
	stopTimer(r.stall)
}

func (r *response) Read(p []byte) (int, error) {
	if r.stall != nil {
		r.stall.Reset(r.stallLimit)
		defer r.stall.Stop()
	}
	n, err := r.body.Read(p)
	if err != nil && err != io.EOF {
		err = &connectionError{server: r.server, err: r.explain(err), sent: true, midway: true}
	}
	return n, err
}

func (r *response) close() {
	stopTimer(r.deadline)
	stopTimer(r.stall)
	if r.body != nil {
		_ = r.body.Close()
	}
	r.cancel(nil)
	if closed := r.closed; closed != nil {
		r.closed = nil
		closed()
	}
}

func stopTimer(t *time.Timer) {
	if t != nil {
		t.Stop()
	}
}

// explain replaces a transport's error with the reason the request was cancelled, if it was.
func (r *response) explain(err error) error {
	if cause := context.Cause(r.ctx); cause != nil {
		// Callers look for the context's own error, whatever cause they gave it.
		if timedOut := errors.Is(cause, context.DeadlineExceeded) || errors.Is(cause, os.ErrDeadlineExceeded); timedOut || errors.Is(cause, r.ctx.Err()) {
			return cause
		}
		return fmt.Errorf("%w: %w", r.ctx.Err(), cause)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

// unreadable returns the error for a reply that broke off or makes no sense.
func (r *response) unreadable(err error) error {
	if _, ok := errors.AsType[*connectionError](err); ok {
		return err
	}
	return &replyError{server: r.server, err: err}
}

func (r *response) readAll() ([]byte, error) {
	// The claimed length is only a hint.
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.length, 2<<10), 4<<20)+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(r, maxFrameBytes+1)); err != nil {
		return nil, err
	}
	if body.Len() > maxFrameBytes {
		return nil, errFrameTooLarge
	}
	return body.Bytes(), nil
}

// readObject reads a body that is an object, a Status or empty.
func (r *response) readObject() (Object, *metav1.Status, error) {
	body, err := r.readAll()
	if err != nil || len(body) == 0 {
		return Object{}, nil, err
	}
	encoding, err := replyEncoding(r.header)
	if err != nil {
		return Object{}, nil, err
	}
	return parseReply(encoding, body)
}
