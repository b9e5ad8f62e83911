// Package hooks serves a manager's admission and conversion webhooks, and keeps
// the API server able to reach and trust them. Package webhook gives them types.
package hooks

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/observe/redact"
	"github.com/settle-k8s/settle/internal/server/certs"
	"github.com/settle-k8s/settle/internal/server/endpoint"
)

// Config is what a Server needs.
type Config struct {
	Client   *wire.Client
	Log      *slog.Logger
	Registry prometheus.Registerer
	// FieldManager is the operator's name, which the server writes as.
	FieldManager string
	// Secrets has further values to mask in answers. It may be nil.
	Secrets *redact.Recent

	// Address is where to listen. If it is empty, only a local cluster is served, on a port of the system's choice.
	Address string
	// CertDir holds a mounted key pair. With it, the server sends nothing to the cluster.
	CertDir string
	// Service is how the cluster reaches the server. If it is zero, it is the one that a local cluster names.
	Service types.NamespacedName
	// Overlap is how long each step of a certificate's replacement lasts. If zero, it is 10 minutes.
	Overlap time.Duration
}

// A Server answers reviews. Add all of its webhooks before Start.
type Server struct {
	Config
	metrics     *metrics // nil until there is a webhook
	handlers    map[string]http.Handler
	conversions map[schema.GroupKind]*converter

	mounted  atomic.Pointer[certs.Files]
	selfMade atomic.Pointer[tls.Certificate]
	unready  atomic.Pointer[error]
}

// New returns a server without webhooks.
func New(cfg Config) *Server {
	cfg.Overlap = cmp.Or(cfg.Overlap, 10*time.Minute)
	s := &Server{Config: cfg, handlers: map[string]http.Handler{}, conversions: map[schema.GroupKind]*converter{}}
	s.unready.Store(new(errors.New("the webhooks are not served yet")))
	return s
}

// Empty reports whether there is nothing to serve.
func (s *Server) Empty() bool { return len(s.handlers) == 0 }

// Ready returns nil once the API server has been able to call the webhooks. A later outage does not change that.
func (s *Server) Ready(context.Context) error {
	if err := s.unready.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Server) handle(path string, handler http.HandlerFunc) error {
	if s.handlers[path] != nil {
		return fmt.Errorf("a webhook is already registered at %s; merge the two", path)
	}
	if s.metrics == nil {
		m, err := newMetrics(s.Registry, s.certificate)
		if err != nil {
			return err
		}
		s.metrics = m
	}
	s.handlers[path] = s.metrics.instrument(path, handler)
	return nil
}

// Start serves until stop is called, which lets reviews under way finish. It needs neither a cache nor a Lease.
func (s *Server) Start() (stop func(), err error) {
	if s.CertDir != "" {
		files, err := certs.FromDir(s.CertDir, s.Log)
		if err != nil {
			return nil, err
		}
		s.mounted.Store(files)
		l, err := s.listen(s.Address)
		if err == nil {
			s.unready.Store(nil)
		}
		return l.stop, err
	}
	k := newKeeper(s)
	if s.Address != "" {
		if k.listener, err = s.listen(s.Address); err != nil {
			return nil, err
		}
	}
	return k.start(), nil
}

// StartOn is Start for an API server that calls the webhooks in memory, and so needs no port and no certificate.
func (s *Server) StartOn(ctx context.Context, host endpoint.Host) (stop func()) {
	s.unready.Store(nil)
	return host.ServeWebhooks(ctx, s.handlers)
}

// certificate returns the one to serve, or nil if there is none yet.
func (s *Server) certificate() *tls.Certificate {
	if files := s.mounted.Load(); files != nil {
		current, _ := files.GetCertificate(nil) // it falls back on the last good one
		return current
	}
	return s.selfMade.Load()
}
