package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ErrNewCredentials is how a transport ends a watch that is to resume with other credentials. Nothing has broken.
var ErrNewCredentials = fmt.Errorf("the credentials were replaced: %w", context.Canceled)

// OutcomeUnknown reports whether a write that failed with err may have been
// committed, or may yet be: it was sent, and the server did not refuse it.
func OutcomeUnknown(err error) bool {
	if conn, ok := errors.AsType[*connectionError](err); ok {
		return conn.sent
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus.Code >= 500 && !IsTooLarge(err) || status.ErrStatus.Code == http.StatusRequestTimeout
	}
	return IsUnreadable(err)
}

// IsRequestFailure reports whether err is about the server or the way to it, and not about the caller's arguments.
func IsRequestFailure(err error) bool {
	_, unanswered := errors.AsType[*connectionError](err)
	_, refused := errors.AsType[*apierrors.StatusError](err)
	_, limited := errors.AsType[*limitError](err)
	return unanswered || refused || limited || IsUnreadable(err) || meta.IsNoMatchError(err) || errors.Is(err, context.DeadlineExceeded)
}

// BrokeOff reports whether the other end ended a reply that had begun, or reset its HTTP/2 stream.
func BrokeOff(err error) bool {
	conn, ok := errors.AsType[*connectionError](err)
	if !ok || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return false
	}
	_, reset := errors.AsType[http2.StreamError](err)
	return conn.midway || reset
}

// IsUnreadable reports whether err is about a reply that arrived but is malformed or too large.
func IsUnreadable(err error) bool {
	_, ok := errors.AsType[*replyError](err)
	return ok
}

// IsExpired reports whether the server no longer has the version or page that was asked for.
func IsExpired(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err)
}

// IsVersionTooLarge reports whether the server has not reached the version that was asked for.
func IsVersionTooLarge(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// IsTooLarge reports whether a write was refused for its size. Between etcd's limit
// and the server's own, that is a 500 which only its text tells from any other.
func IsTooLarge(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || status.ErrStatus.Code != http.StatusInternalServerError {
		return apierrors.IsRequestEntityTooLargeError(err)
	}
	message := status.ErrStatus.Message
	return strings.Contains(message, "etcdserver: request is too large") || strings.Contains(message, "trying to send message larger than max")
}

// RetryAfter returns how long the server asked to be left alone, or zero.
func RetryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return time.Duration(seconds) * time.Second
}

// A connectionError is a request that got no reply, or only part of one.
type connectionError struct {
	server *url.URL
	err    error
	sent   bool
	midway bool // the reply had begun
}

func (e *connectionError) Unwrap() error { return e.err }

func (e *connectionError) Error() string {
	server := e.server.Redacted()
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](e.err)
	switch {
	case errors.Is(e.err, context.Canceled):
		return fmt.Sprintf("request to the API server at %s: %v", server, e.err)
	case untrusted:
		return fmt.Sprintf("cannot trust the API server at %s: %v; check the certificate authority in the kubeconfig", server, e.err)
	}
	return fmt.Sprintf("cannot reach the API server at %s: %v; check that the cluster is running and that the kubeconfig names the right server", server, e.err)
}

// A replyError is a 2xx reply that cannot be understood. It never quotes the body.
type replyError struct {
	server *url.URL
	err    error
}

func (e *replyError) Unwrap() error { return e.err }

func (e *replyError) Error() string {
	return fmt.Sprintf("cannot read the reply from %s: %v", e.server.Redacted(), e.err)
}

// A limitError is a request that the client's own rate limit kept back.
type limitError struct{ err error }

func (e *limitError) Unwrap() error { return e.err }

func (e *limitError) Error() string {
	return "waiting for the client's rate limit (QPS in its rest.Config): " + e.err.Error()
}

// connectionProgress records how far a request got.
type connectionProgress struct{ sought, got atomic.Bool }

func (p *connectionProgress) trace(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { p.sought.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { p.got.Store(true) },
	})
}

// mayHaveSent is false only on evidence, since a custom transport reports no progress.
func (p *connectionProgress) mayHaveSent(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	neverConnected := p.sought.Load() || ok && op.Op == "dial"
	return p.got.Load() || !neverConnected
}
