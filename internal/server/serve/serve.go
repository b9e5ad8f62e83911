// Package serve runs a manager's HTTP servers: probes, metrics, profiles and webhooks.
package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	headerTimeout   = 10 * time.Second
	idleTimeout     = 90 * time.Second
	shutdownTimeout = time.Second
)

// A Server is one handler on one address.
type Server struct {
	Name    string // for the log
	Setting string // where its address comes from, for errors
	Address string // "" and "0" turn it off
	// Private makes an address without a host, such as ":8082", mean loopback.
	Private bool
	Handler http.Handler
	TLS     *tls.Config
	// Bound, if set, is told the port, which the system chooses for an address that ends in ":0".
	Bound func(port int)
}

// Off reports whether address turns a server off.
func Off(address string) bool { return address == "" || address == "0" }

// Start listens, and serves until stop is called.
func (s Server) Start(log *slog.Logger) (stop func(), err error) {
	if Off(s.Address) {
		return func() {}, nil
	}
	host, port, err := net.SplitHostPort(s.Address)
	if err != nil {
		return nil, fmt.Errorf("%s is %q; write it as HOST:PORT or :PORT", s.Setting, s.Address)
	}
	if host == "" && s.Private {
		host = "127.0.0.1"
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("cannot serve %s; choose another address in %s: %w", s.Name, s.Setting, err)
	}
	log.Info("Serving "+s.Name, "address", listener.Addr().String())
	if address, ok := listener.Addr().(*net.TCPAddr); ok && s.Bound != nil {
		s.Bound(address.Port)
	}
	if s.TLS != nil {
		listener = tls.NewListener(listener, s.TLS)
	}
	server := &http.Server{
		Handler: s.Handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("Stopped serving "+s.Name, "error", err)
		}
	}()
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
		<-done
	}, nil
}
