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

	"github.com/settle-k8s/settle/internal/certs"
	"github.com/settle-k8s/settle/internal/endpoint"
	"github.com/settle-k8s/settle/internal/serve"
	"github.com/settle-k8s/settle/internal/wire"
)

// Config is what a Server needs.
type Config struct {
	Client   *wire.Client
	Log      *slog.Logger
	Registry prometheus.Registerer
	// FieldManager is who the server writes as.
	FieldManager string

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

	certificate atomic.Pointer[tls.Certificate] // if it is self-made
	unready     atomic.Pointer[error]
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
		m, err := newMetrics(s.Registry)
		if err != nil {
			return err
		}
		s.metrics = m
	}
	s.handlers[path] = s.metrics.instrument(path, handler)
	return nil
}

// Start serves until stop is called. It needs neither a cache nor a Lease.
func (s *Server) Start() (stop func(), err error) {
	if s.CertDir != "" {
		files, err := certs.FromDir(s.CertDir, s.Log)
		if err != nil {
			return nil, err
		}
		l, err := s.listen(s.Address, files.GetCertificate)
		if err == nil {
			s.unready.Store(nil)
		}
		return l.stop, err
	}
	k := newKeeper(s)
	if s.Address != "" {
		if k.listener, err = s.listen(s.Address, s.selfMade); err != nil {
			return nil, err
		}
	}
	return k.start(), nil
}

func (s *Server) selfMade(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if certificate := s.certificate.Load(); certificate != nil {
		return certificate, nil
	}
	return nil, errors.New("there is no certificate yet")
}

// A listener is an open port. The zero value is none.
type listener struct {
	port int
	stop func()
}

func (s *Server) listen(address string, certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) (l listener, err error) {
	mux := http.NewServeMux()
	for path, handler := range s.handlers {
		mux.Handle("POST "+path, handler)
		mux.Handle("POST "+endpoint.LocalPrefix+"{namespace}/{service}"+path, handler)
	}
	l.stop, err = serve.Server{
		Name: "webhooks", Setting: "--webhook-bind-address", Address: address, Handler: mux,
		TLS: &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			served, err := certificate(hello)
			s.metrics.served(served)
			return served, err
		}},
		Bound: func(port int) { l.port = port },
	}.Start(s.Log)
	return l, err
}
