// Package passproxy lends a pass to another program, as an API server on loopback.
//
// The program's reads and writes are the pass's own: they are tracked, fenced, recorded and
// subject to a dry run. What is no read or write of an object, such as discovery, a log or an
// exec, is passed on to the server.
package passproxy

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/pass"
)

// maxBody is the API server's own limit.
const maxBody = 3 << 20

// Options say how a pass is lent.
type Options struct {
	// Own ties each object that the program creates to the pass's object.
	Own bool
	// Tracks says whether a change to what the program read of a resource earns another pass.
	Tracks func(wire.Resource) bool
	// Calls answer a POST to /settle/NAME. The result is sent as JSON.
	Calls map[string]func(ctx context.Context, body []byte) (any, error)
}

// A Proxy serves one pass.
type Proxy struct {
	// Kubeconfig is JSON that leads to the proxy, and holds its token.
	Kubeconfig []byte

	upstream *Upstream
	options  Options
	client   *access.Client
	pass     *pass.View
	token    string

	server  *http.Server
	cancel  context.CancelFunc
	serving sync.RWMutex // is read-locked by each request
}

// Start serves p, which has an object, on a free port. The caller must call Close before the pass ends.
func (u *Upstream) Start(ctx context.Context, p *settle.Pass, o Options) (*Proxy, error) {
	x := &Proxy{upstream: u, options: o, client: access.Borrow(p), token: rand.Text()}
	x.pass = x.client.Caller.(*pass.View)
	certificate, authority, err := selfSigned() // kubectl and Helm send no token without TLS
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listening on loopback: %w", err)
	}
	const name = "pass"
	x.Kubeconfig, _ = json.Marshal(clientcmdv1.Config{ // which always encodes
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters:  []clientcmdv1.NamedCluster{{Name: name, Cluster: clientcmdv1.Cluster{Server: "https://" + listener.Addr().String(), CertificateAuthorityData: authority}}},
		AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: name, AuthInfo: clientcmdv1.AuthInfo{Token: x.token}}},
		Contexts:  []clientcmdv1.NamedContext{{Name: name, Context: clientcmdv1.Context{Cluster: name, AuthInfo: name, Namespace: x.pass.Key.Namespace}}},
	})
	ctx, x.cancel = context.WithCancel(ctx)
	x.server = &http.Server{
		Handler: http.HandlerFunc(x.serve), BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(p.Logger().Handler(), slog.LevelDebug),
	}
	listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}})
	go func() { _ = x.server.Serve(listener) }() // it ends at Close, and the program reports any other end
	return x, nil
}

// Close ends the requests that are under way, and waits for them.
func (x *Proxy) Close() {
	x.cancel()
	_ = x.server.Close() // nothing is left to do about a listener that fails to close
	x.serving.Lock()
	defer x.serving.Unlock()
	x.token = ""
}

func (x *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	x.serving.RLock()
	defer x.serving.RUnlock()
	if x.token == "" || subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+x.token)) != 1 {
		refuse(w, apierrors.NewUnauthorized("this address serves one pass; use the kubeconfig in $KUBECONFIG"))
		return
	}
	if err := x.route(w, r); err != nil {
		refuse(w, err)
	}
}

func (x *Proxy) route(w http.ResponseWriter, r *http.Request) error {
	if name, ok := strings.CutPrefix(r.URL.Path, "/settle/"); ok && r.Method == http.MethodPost && x.options.Calls[name] != nil {
		body, err := readBody(w, r)
		if err != nil {
			return err
		}
		result, err := x.options.Calls[name](r.Context(), body)
		return answer(w, http.StatusOK, result, err)
	}
	q, err := x.parse(r)
	switch {
	case err != nil:
		return err
	case q == nil || q.isStream():
		return x.forward(w, r, q)
	case r.Method == http.MethodGet && q.name == "":
		list, err := x.list(r.Context(), q)
		return answer(w, http.StatusOK, list, err)
	case r.Method == http.MethodGet:
		obj, err := x.get(r.Context(), q, q.subresource, x.options.Tracks(q.resource))
		return answer(w, http.StatusOK, obj, err)
	}
	if q.body, err = readBody(w, r); err != nil {
		return err
	}
	if r.Method == http.MethodDelete {
		return answer(w, http.StatusOK, statusOf(metav1.Status{Status: metav1.StatusSuccess}), x.delete(r.Context(), q))
	}
	var obj *unstructured.Unstructured
	code := http.StatusOK
	switch {
	case r.Method == http.MethodPost && (q.name == "") == (q.subresource == ""):
		code = http.StatusCreated
		obj, err = x.create(r.Context(), q)
	case (r.Method == http.MethodPut || r.Method == http.MethodPatch) && q.name != "":
		obj, err = x.change(r.Context(), q)
	default:
		err = apierrors.NewMethodNotSupported(q.resource.GroupResource(), r.Method)
	}
	return answer(w, code, obj, err)
}

// answer sends result, unless there is an error to return.
func answer(w http.ResponseWriter, code int, result any, err error) error {
	if err == nil {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(result) // the program has gone
	}
	return err
}

func refuse(w http.ResponseWriter, err error) {
	status := metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Reason: metav1.StatusReasonInternalError, Message: err.Error()}
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && refusal.ErrStatus.Code >= http.StatusBadRequest {
		status = refusal.ErrStatus
	} else if meta.IsNoMatchError(err) {
		status.Code, status.Reason = http.StatusNotFound, metav1.StatusReasonNotFound
	}
	_ = answer(w, int(status.Code), statusOf(status), nil)
}

func statusOf(status metav1.Status) metav1.Status {
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return status
}
