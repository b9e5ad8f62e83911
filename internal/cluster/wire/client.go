// Package wire speaks HTTP to the API server. It finds resources, sends
// requests, and splits lists and watches into encoded objects without decoding
// them.
package wire

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

// A Client talks to one API server. It is safe for concurrent use.
type Client struct {
	http      *http.Client
	base      url.URL
	timeout   time.Duration           // of each attempt, watches aside; 0: none
	limiter   flowcontrol.RateLimiter // nil: unlimited
	warnings  rest.WarningHandlerWithContext
	jsonOnly  bool
	noGzip    bool
	discovery discoveryCache
	catalog   catalogCache
}

// New returns a Client that honours all of cfg. It sends nothing.
//
// Unlike client-go, it takes a QPS of zero as no limit and leaves fairness to
// the server. It asks for gzip unless cfg disables that or the server is on
// loopback, where compressing costs both ends CPU and saves nothing.
func New(cfg *rest.Config, log *slog.Logger) (*Client, error) { return NewOver(nil, cfg, log) }

// NewOver is New with an HTTP client in place of cfg's connection settings, unless it is nil.
// Its timeout, like cfg's, does not apply to watches.
func NewOver(over *http.Client, cfg *rest.Config, log *slog.Logger) (*Client, error) {
	if cfg == nil {
		return nil, errors.New("the rest.Config is nil: load one with clientcmd or rest.InClusterConfig")
	}
	own := *cfg
	own.UserAgent = cmp.Or(own.UserAgent, rest.DefaultKubernetesUserAgent())
	base, _, err := rest.DefaultServerUrlFor(&own)
	if err != nil {
		return nil, fmt.Errorf("the API server's address is invalid: %w", err)
	}
	base.Path, base.RawPath = strings.TrimRight(base.Path, "/"), ""
	var sender http.Client
	if over != nil {
		sender = *over
	} else if sender.Transport, err = rest.TransportFor(&own); err != nil {
		return nil, fmt.Errorf("the connection settings for %s are invalid: %w", base.Redacted(), err)
	}
	timeout := cmp.Or(sender.Timeout, cfg.Timeout)
	sender.Timeout = 0
	if sender.CheckRedirect == nil {
		// A redirect would carry the credentials elsewhere, and can turn a write into a GET that succeeds.
		sender.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	return &Client{
		http:     &sender,
		base:     *base,
		timeout:  timeout,
		limiter:  limiterFor(cfg),
		warnings: warningHandlerFor(cfg, cmp.Or(log, slog.Default())),
		jsonOnly: wantsJSONOnly(cfg),
		noGzip:   cfg.DisableCompression || isLoopback(base.Hostname()),
	}, nil
}

// Close closes idle connections. The Client stays usable.
func (c *Client) Close() {
	for transport := c.http.Transport; ; {
		switch t := transport.(type) {
		case interface{ CloseIdleConnections() }:
			t.CloseIdleConnections()
			return
		case utilnet.RoundTripperWrapper:
			transport = t.WrappedRoundTripper()
		default:
			return
		}
	}
}

func limiterFor(cfg *rest.Config) flowcontrol.RateLimiter {
	if cfg.RateLimiter != nil || cfg.QPS <= 0 {
		return cfg.RateLimiter
	}
	return flowcontrol.NewTokenBucketRateLimiter(cfg.QPS, cmp.Or(max(cfg.Burst, 0), rest.DefaultBurst))
}

func wantsJSONOnly(cfg *rest.Config) bool {
	if cfg.AcceptContentTypes != "" && !strings.Contains(cfg.AcceptContentTypes, runtime.ContentTypeProtobuf) {
		return true
	}
	return strings.HasPrefix(cfg.ContentType, runtime.ContentTypeJSON)
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}
