package check

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"io"
	"math/big"
	"net"
	"net/http"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/settle-k8s/settle/internal/sim/faults"
)

// domain holds the made-up addresses of simulated clusters.
const domain = "clusters.invalid"

// access is what a kubeconfig says of a simulated cluster. It follows from the
// cluster's name, so that it is the same in every run. It guards nothing: no socket leads there.
type access struct {
	host, token string
	authority   []byte
}

func newAccess(name string) (*access, error) {
	host := strings.TrimPrefix(name+"."+domain, ".")
	seed := sha256.Sum256([]byte(host))
	key := ed25519.NewKeyFromSeed(seed[:])
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: host},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return &access{host, hex.EncodeToString(seed[:16]), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})}, err
}

func (a *access) isAt(host string) bool {
	return a != nil && a.host == strings.TrimSuffix(host, ":443")
}

// Kubeconfig returns a kubeconfig for c. It works for a client that has the
// WrapTransport of one of the run's configurations.
func (c *Cluster) Kubeconfig() []byte {
	if c.access == nil {
		c.Fatalf("Kubeconfig is for simulated clusters; call it on what NewCluster returned.")
	}
	encoded, err := Kubeconfig("https://"+c.access.host, c.access.authority, c.access.token)
	c.must("Kubeconfig", err)
	return encoded
}

// Kubeconfig encodes a kubeconfig that refers to no file.
func Kubeconfig(server string, authority []byte, token string) ([]byte, error) {
	const name = "simulated"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}

// configThrough returns c's configuration behind an injector. The values of Secrets
// that are sent with it are kept out of failures, even if they are never stored.
//
// All that it adds is in WrapTransport, so a client that takes that over for
// another of the run's clusters gets there, and meets the same faults.
func (c *Cluster) configThrough(injector *faults.Injector) *rest.Config {
	cfg := c.server.config()
	if c.name != "" {
		cfg = &rest.Config{Host: "https://" + c.access.host, BearerToken: c.access.token, QPS: -1}
		cfg.CAData = c.access.authority
	}
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return router{next, c.Run} })
	cfg = injector.Wrap(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return secretReader{next, &c.checker.secrets} })
	return cfg
}

// A router hands the requests for a simulated cluster's address to that cluster.
type router struct {
	next http.RoundTripper
	run  *Run
}

// WrappedRoundTripper lets clients reach the connections, to close them.
func (t router) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t router) RoundTrip(req *http.Request) (*http.Response, error) {
	c := t.run.clusterAt(req.URL.Host)
	if !strings.HasSuffix(req.URL.Hostname(), domain) {
		return t.next.RoundTrip(req)
	}
	known := c.access.isAt(req.URL.Host)
	if known && req.Header.Get("Authorization") == "Bearer "+c.access.token {
		req = req.Clone(req.Context())
		req.Header.Del("Authorization")
		return c.server.config().Transport.RoundTrip(req)
	}
	if req.Body != nil {
		_ = req.Body.Close()
	}
	if !known {
		return nil, &net.DNSError{Err: "no such host", Name: req.URL.Hostname(), IsNotFound: true}
	}
	const status = `{"apiVersion":"v1","kind":"Status","status":"Failure","message":"Unauthorized","reason":"Unauthorized","code":401}`
	return &http.Response{
		Status: "401 Unauthorized", StatusCode: http.StatusUnauthorized, Request: req,
		Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(status)), ContentLength: -1,
	}, nil
}
