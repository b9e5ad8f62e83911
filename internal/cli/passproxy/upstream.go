package passproxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/observe/explain"
)

// An Upstream is what the proxies of one manager share.
type Upstream struct {
	server    *url.URL
	transport http.RoundTripper
	kinds     sync.Map // of each schema.GroupVersionResource that was asked for, and is served
}

// NewUpstream is given the manager's configuration. It sends nothing.
func NewUpstream(cfg *rest.Config) (*Upstream, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.NextProtos = []string{"http/1.1"} // an exec upgrades its connection
	server, _, err := rest.DefaultServerUrlFor(cfg)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(cfg)
	return &Upstream{server: server, transport: transport}, err
}

// forward passes on a request that the pass has no call for. q is nil unless it is for a resource.
func (x *Proxy) forward(w http.ResponseWriter, r *http.Request, q *request) error {
	switch {
	case q != nil && q.connects():
		if err := x.connect(q); err != nil {
			return err
		}
	case r.Method != http.MethodGet:
		return apierrors.NewBadRequest(r.URL.Path + " can only be read")
	case q != nil && q.resource.Kind.Group == "" && q.resource.Kind.Kind == "Secret":
		return apierrors.NewBadRequest("a watch would keep a Secret's values from being masked; get or list it instead")
	}
	proxy := httputil.ReverseProxy{
		Transport: x.upstream.transport, ErrorLog: x.server.ErrorLog,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { refuse(w, err) },
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(x.upstream.server)
			r.Out.Header.Del("Authorization") // or the transport would not add the operator's
		},
	}
	proxy.ServeHTTP(w, r)
	return nil
}

// connect treats a connection to a container as a write, since it can do anything there.
func (x *Proxy) connect(q *request) error {
	if x.client.DryRun {
		return apierrors.NewForbidden(q.resource.GroupResource(), q.name, errors.New("a dry run connects to no container"))
	}
	if err := x.client.Fence(); err != nil {
		return err
	}
	verb, _, _ := strings.Cut(q.subresource, "/")
	x.pass.Trace.Wrote(explain.Written{Write: explain.Write{Verb: verb, Object: explain.RefTo(q.resource.Kind, q.key()), Result: explain.Sent}})
	return nil
}

// selfSigned returns a certificate for loopback, and the same in PEM.
func selfSigned() (tls.Certificate, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "settle"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}
