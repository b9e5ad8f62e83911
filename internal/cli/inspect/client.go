// Package inspect asks an operator's debug server what it is doing, and writes
// the answer for a terminal. Nothing in an answer can control the terminal.
package inspect

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/settle-k8s/settle/internal/observe/explain"
)

// DefaultAddress is where the command line looks for a debug server.
const DefaultAddress = "127.0.0.1:8082"

const (
	timeout  = 30 * time.Second
	maxReply = 64 << 20
)

// A Client talks to one debug server.
type Client struct {
	scheme  string
	address string
	token   string
	http    *http.Client
}

// Credentials are for a debug server that is not on loopback. Giving any implies HTTPS.
type Credentials struct {
	Token    string
	CA       []byte // in PEM; if nil, the system's
	Insecure bool   // accept any certificate
}

// NewClient takes HOST:PORT, :PORT for loopback, or the URL of the page.
func NewClient(address string, credentials Credentials) (*Client, error) {
	scheme, secure := "http", credentials.Token != "" || credentials.CA != nil || credentials.Insecure
	rest, isHTTPS := strings.CutPrefix(address, "https://")
	rest, isHTTP := strings.CutPrefix(rest, "http://")
	switch {
	case isHTTP && secure:
		return nil, fmt.Errorf("a token or certificate is for HTTPS alone, and the address is %q; leave them out, or write https://", address)
	case isHTTPS || secure:
		scheme = "https"
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: credentials.Insecure}
	if credentials.CA != nil {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(credentials.CA) {
			return nil, errors.New("--certificate-authority has no certificate; give it a PEM file")
		}
	}
	hostPort, _, _ := strings.Cut(rest, "/")
	host, port, err := net.SplitHostPort(hostPort)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return nil, fmt.Errorf("the address is %q; write it as HOST:PORT, such as %s", address, DefaultAddress)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	// It reaches that address alone: through no proxy, and by no redirect.
	return &Client{scheme: scheme, token: credentials.Token, address: net.JoinHostPort(host, port), http: &http.Client{
		Timeout:       timeout,
		Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: config},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// A Reply is an answer, both decoded and as it came.
type Reply[T any] struct {
	Value T
	raw   []byte // may hold fields that are newer than T
}

// Overview asks for the manager's state.
func (c *Client) Overview(ctx context.Context) (Reply[explain.Overview], error) {
	reply, err := get[explain.Overview](ctx, c, explain.OverviewPath, nil)
	if err == nil && reply.Value.Now.IsZero() {
		err = c.stranger("JSON of another kind")
	}
	return reply, err
}

// Stories asks what each controller of a kind knows of one object.
func (c *Client) Stories(ctx context.Context, kind, namespace, name string) (Reply[[]explain.Story], error) {
	return get[[]explain.Story](ctx, c, explain.ExplainPath, url.Values{"kind": {kind}, "namespace": {namespace}, "name": {name}})
}

func get[T any](ctx context.Context, c *Client, path string, query url.Values) (reply Reply[T], err error) {
	target := url.URL{Scheme: c.scheme, Host: c.address, Path: path, RawQuery: query.Encode()}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return reply, c.unreachable(err)
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return reply, fmt.Errorf("the certificate of %s is not trusted: %s\nName its authority with --certificate-authority. "+
			"If it is self-signed, forward the port with kubectl and add --insecure-skip-tls-verify", c.address, escape(untrusted.Err.Error()))
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return reply, fmt.Errorf("%s does not use TLS, as a debug server on loopback does not; leave out https://, the token and the certificate's flags", c.address)
	}
	if err != nil {
		return reply, c.unreachable(err)
	}
	defer response.Body.Close()
	if reply.raw, err = io.ReadAll(io.LimitReader(response.Body, maxReply)); err != nil {
		return reply, c.unreachable(err)
	}

	var failure explain.Failure
	switch {
	case response.StatusCode == http.StatusOK && json.Unmarshal(reply.raw, &reply.Value) == nil:
		return reply, nil
	case response.StatusCode == http.StatusOK:
		return reply, c.stranger("something other than the expected JSON")
	case response.StatusCode == http.StatusBadRequest && bytes.Contains(reply.raw, []byte("HTTPS server")),
		response.StatusCode == http.StatusUnauthorized:
		return reply, fmt.Errorf("%s needs TLS and a token that the API server accepts, as a debug server beyond loopback does; "+
			"add --token-file <(kubectl create token ACCOUNT)", c.address)
	case response.StatusCode == http.StatusForbidden && c.token != "":
		return reply, fmt.Errorf("%s refused the token's user; bind it to a ClusterRole that allows get on the nonResourceURL %s", c.address, explain.Permission)
	case response.StatusCode == http.StatusInternalServerError && c.token != "":
		return reply, fmt.Errorf("%s could not review the token; allow the operator to create tokenreviews and subjectaccessreviews", c.address)
	case response.StatusCode == http.StatusForbidden:
		return reply, fmt.Errorf("%s refused the request; a debug server answers only to localhost or an IP address, "+
			"so give one of those as --address", c.address)
	case json.Unmarshal(reply.raw, &failure) == nil && failure.Error != "":
		return reply, errors.New(escape(failure.Error))
	}
	return reply, c.stranger(escape(response.Status))
}

func (c *Client) unreachable(cause error) error {
	if wrapped, ok := errors.AsType[*url.Error](cause); ok {
		cause = wrapped.Err
	}
	_, port, _ := net.SplitHostPort(c.address)
	return fmt.Errorf(`no operator answers at %s: %s
Start the operator with --debug-bind-address=:%[3]s, or say where it is with --address.
If it runs in a cluster, forward that port first: kubectl port-forward -n NAMESPACE pod/POD %[3]s`,
		c.address, escape(cause.Error()), port)
}

func (c *Client) stranger(answer string) error {
	return fmt.Errorf("%s is not a debug server: it answered with %s; give --address the port in the operator's "+
		"--debug-bind-address, not that of its metrics or probes", c.address, answer)
}
