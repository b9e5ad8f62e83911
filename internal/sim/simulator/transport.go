package simulator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/rbac"
)

const maxBody = 3 << 20

// transport answers each request on the caller's goroutine.
type transport struct {
	server *Server
	caller rbac.User
}

// ServeWebhooks has the server call handlers, by path, until stop is called. Whoever holds a configuration finds it on its Transport.
func (t transport) ServeWebhooks(ctx context.Context, handlers map[string]http.Handler) (stop func()) {
	return t.server.webhooks.Serve(ctx, handlers)
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	x := &exchange{Server: t.server, req: req, query: req.URL.Query(), header: http.Header{}}
	if req.Body != nil {
		defer req.Body.Close()
		var err error
		if x.body, err = io.ReadAll(io.LimitReader(req.Body, maxBody+1)); err != nil {
			return nil, err
		}
	}
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	if t.server.running.Err() != nil {
		return nil, errClosed
	}
	if err := x.serve(t.caller); err != nil {
		if errors.Is(err, req.Context().Err()) {
			return nil, err
		}
		x.format = format{}
		status := x.statusOf(err)
		if err := x.reply(int(status.Code), status); err != nil {
			return nil, err
		}
	}
	return x.response, nil
}

// statusOf returns the Status that reports err, and notes the request if it is one that is not supported.
func (x *exchange) statusOf(err error) *metav1.Status {
	status := metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: err.Error()}
	if known, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status = known.ErrStatus
	}
	if status.Reason == kinds.ReasonUnsupported {
		x.noteUnsupported(fmt.Sprintf("%s %s: %s", x.req.Method, x.req.URL.Path, status.Message))
	}
	return typedStatus(status)
}

func typedStatus(status metav1.Status) *metav1.Status {
	status.APIVersion, status.Kind = "v1", "Status"
	return &status
}

func (x *exchange) reply(code int, obj runtime.Object) error {
	data, err := x.format.encode(obj)
	if err == nil {
		x.send(code, x.format.mediaType(), data)
	}
	return err
}

func (x *exchange) send(code int, contentType string, data []byte) {
	x.stream(code, contentType, io.NopCloser(bytes.NewReader(data)))
	x.response.ContentLength = int64(len(data))
}

func (x *exchange) stream(code int, contentType string, body io.ReadCloser) {
	x.header.Set("Content-Type", contentType)
	x.response = &http.Response{
		Status:        fmt.Sprintf("%d %s", code, http.StatusText(code)),
		StatusCode:    code,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        x.header,
		Body:          body,
		ContentLength: -1,
		Request:       x.req,
	}
}

func (x *exchange) warn(text string) {
	if header, err := utilnet.NewWarningHeader(299, "", text); err == nil {
		x.header.Add("Warning", header)
	}
}

func failure(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}
