package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/settle-k8s/settle/internal/engine/owner"
)

// maxProbeReply bounds what is read from a server that a tenant may have chosen.
const maxProbeReply = 1 << 20

// errRefused marks a failed probe that a second one would not contradict.
var errRefused = errors.New("refused")

// An endpoint is a server with one set of credentials, and its connections.
type endpoint struct {
	config    *rest.Config
	base      *url.URL
	transport http.RoundTripper
	dialer    *connrotation.Dialer
	// retired ends when the credentials are replaced, and ends their watches.
	retired context.Context
	retire  context.CancelFunc
}

func newEndpoint(kubeconfig []byte, pool Config) (_ *endpoint, err error) {
	e := &endpoint{dialer: connrotation.NewDialer((&net.Dialer{Timeout: probeTimeout, KeepAlive: 30 * time.Second}).DialContext)}
	if pool.Home.Dial != nil {
		e.dialer = connrotation.NewDialer(pool.Home.Dial)
	}
	if e.config, err = parseKubeconfig(kubeconfig, pool.Allowed); err != nil {
		return nil, err
	}
	e.config.Dial, e.config.UserAgent = e.dialer.DialContext, pool.Home.UserAgent
	if e.base, _, err = rest.DefaultServerUrlFor(e.config); err != nil {
		return nil, errors.New("its server is not a URL; write it as https://HOST:PORT")
	}
	// No such name resolves, so it can only be a simulated cluster's, which that wrapper leads to.
	if strings.HasSuffix(e.base.Hostname(), ".invalid") && e.config.Proxy == nil {
		e.config.Wrap(pool.Home.WrapTransport)
		e.config.Proxy = http.ProxyURL(nil)
	}
	if e.config.Proxy == nil { // which also keeps client-go from caching the transport for good
		e.config.Proxy = http.ProxyFromEnvironment
	}
	e.config.Wrap(pool.Measure)
	if e.transport, err = rest.TransportFor(e.config); err != nil {
		return nil, fmt.Errorf("its certificates or credentials are invalid: %w", err)
	}
	e.retired, e.retire = context.WithCancel(context.Background())
	return e, nil
}

func (e *endpoint) disconnect() { e.dialer.CloseAll() }

func (e *endpoint) close() {
	e.retire()
	e.disconnect()
}

// identify asks for the kube-system Namespace. Any answer but a failure shows that the cluster is up.
func (e *endpoint) identify(ctx context.Context) (id owner.ClusterID, _ error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, e.base.JoinPath("api/v1/namespaces", metav1.NamespaceSystem).String(), nil)
	if err != nil {
		return id, err
	}
	req.Header.Set("Accept", "application/json")
	resp, err := e.transport.RoundTrip(req)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return id, fmt.Errorf("the connection was %w", errRefused)
	case err != nil && ctx.Err() != nil:
		return id, fmt.Errorf("it gave no answer in %v", probeTimeout)
	case err != nil:
		return id, err
	}
	defer resp.Body.Close()
	id.Server = owner.Digest(e.config.Host, string(e.config.CAData))
	var namespace metav1.PartialObjectMetadata
	switch resp.StatusCode {
	case http.StatusOK:
		if json.NewDecoder(io.LimitReader(resp.Body, maxProbeReply)).Decode(&namespace) != nil {
			return id, errors.New("it does not answer as an API server does; check the kubeconfig's server")
		}
		id.UID = namespace.UID
	case http.StatusForbidden, http.StatusNotFound:
	case http.StatusUnauthorized:
		return id, fmt.Errorf("the credentials were %w; put new ones in the Secret", errRefused)
	default:
		return id, fmt.Errorf("it answers with the status %d", resp.StatusCode)
	}
	return id, nil
}
