package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// transport takes each request through the stages.
type transport struct {
	f      *Injector
	next   http.RoundTripper
	prefix string // of the server's paths
}

// WrappedRoundTripper lets clients reach the connections, to close them.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *transport) RoundTrip(original *http.Request) (*http.Response, error) {
	req := original.Clone(original.Context())
	info, err := describe(req, t.prefix)
	if err != nil {
		return nil, err
	}
	info.Serial = t.f.serials.Add(1)
	amend := t.f.record(info)

	resp, err := t.intercept(req, info)
	if resp != nil || err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		if resp != nil {
			amend(func(logged *Request) { logged.Code = resp.StatusCode })
		}
		return resp, err
	}

	forwarded := func() {
		info.Forwarded = true
		amend(func(logged *Request) { logged.Forwarded = true })
	}
	if info.Verb == "watch" {
		resp, err = t.watch(req, info, forwarded)
	} else {
		forwarded()
		resp, err = t.forward(req)
	}
	if err != nil {
		return nil, err
	}
	info.Code = resp.StatusCode
	amend(func(logged *Request) { logged.Code = resp.StatusCode })
	if info.Forwarded && t.losesReply(info) {
		_ = resp.Body.Close()
		return nil, connectionReset()
	}
	return resp, nil
}

// intercept runs the stages before the server. It returns nothing if req is to be forwarded.
func (t *transport) intercept(req *http.Request, info Request) (*http.Response, error) {
	f := t.f
	if f.alive.Err() != nil {
		return nil, connectionRefused()
	}
	for _, rule := range f.claim(arriving, info) {
		rule.fault.call(info)
	}
	for _, rule := range f.claim(blocking, info) {
		select {
		case <-rule.lifted:
		case <-f.alive.Done():
			return nil, connectionRefused()
		case <-req.Context().Done():
			return nil, req.Context().Err()
		}
	}
	if rules := f.claim(answering, info); len(rules) > 0 {
		if rules[0].fault.refusal == nil {
			return nil, connectionRefused()
		}
		return refuse(req, rules[0].fault.refusal(info))
	}
	if rules := f.claim(rewinding, info); len(rules) > 0 {
		if info.isStreamingList() {
			return refuse(req, streamingRefused())
		}
		query := req.URL.Query()
		query.Set("resourceVersion", rules[0].fault.version)
		query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchExact))
		req.URL.RawQuery = query.Encode()
	}
	for _, rule := range f.claim(callingBefore, info) {
		rule.fault.call(info)
	}
	if f.alive.Err() != nil {
		return nil, connectionRefused()
	}
	t.noteList(info)
	return nil, nil
}

// forward sends a request that Sever can break.
func (t *transport) forward(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(req.Context())
	forget := context.AfterFunc(t.f.alive, cancel)
	release := func() {
		forget()
		cancel()
	}
	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	switch {
	case err != nil && t.f.alive.Err() != nil:
		release()
		return nil, connectionReset()
	case err != nil:
		release()
		return nil, err
	case resp.StatusCode == http.StatusSwitchingProtocols: // the body must stay writable
		forget()
	default:
		resp.Body = releasingBody{resp.Body, release}
	}
	return resp, nil
}

// losesReply runs the stages after the server.
func (t *transport) losesReply(info Request) bool {
	for _, rule := range t.f.claim(callingAfter, info) {
		rule.fault.call(info)
	}
	return t.f.alive.Err() != nil || len(t.f.claim(losingReply, info)) > 0
}

type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

func connectionRefused() error {
	return &net.OpError{Op: "dial", Net: "tcp", Err: fmt.Errorf("injected fault: %w", syscall.ECONNREFUSED)}
}

func connectionReset() error {
	return &net.OpError{Op: "read", Net: "tcp", Err: fmt.Errorf("injected fault: %w", syscall.ECONNRESET)}
}

func refuse(req *http.Request, refusal *apierrors.StatusError) (*http.Response, error) {
	resp, err := respond(req, int(refusal.ErrStatus.Code), statusOf(refusal))
	if seconds, ok := apierrors.SuggestsClientDelay(refusal); ok && err == nil {
		resp.Header.Set("Retry-After", strconv.Itoa(seconds))
	}
	return resp, err
}

func statusOf(refusal *apierrors.StatusError) *metav1.Status {
	status := refusal.ErrStatus
	status.APIVersion, status.Kind = "v1", "Status"
	return &status
}

// respond answers in JSON, which every client reads whatever it asked for.
func respond(req *http.Request, code int, message any) (*http.Response, error) {
	body, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		Status:     fmt.Sprintf("%d %s", code, http.StatusText(code)),
		StatusCode: code,
		Proto:      "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        http.Header{"Content-Type": {runtime.ContentTypeJSON}},
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
		Request:       req,
	}, nil
}
