package hooks

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/settle-k8s/settle/internal/server/endpoint"
	"github.com/settle-k8s/settle/internal/server/serve"
)

const (
	// drainTimeout is how long an API server waits for a webhook by default.
	drainTimeout  = 10 * time.Second
	drainInterval = 10 * time.Millisecond
)

// A listener is an open port. The zero value is none.
type listener struct {
	port int
	stop func()
}

func (s *Server) listen(address string) (l listener, err error) {
	mux := http.NewServeMux()
	for path, handler := range s.handlers {
		mux.Handle("POST "+path, handler)
		mux.Handle("POST "+endpoint.LocalPrefix+"{namespace}/{service}"+path, handler)
	}
	reviews := &drainer{next: mux}
	closePort, err := serve.Server{
		Name: "webhooks", Setting: "--webhook-bind-address", Address: address, Handler: reviews,
		TLS: &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			if certificate := s.certificate(); certificate != nil {
				return certificate, nil
			}
			return nil, errors.New("there is no certificate yet")
		}},
		Bound: func(port int) { l.port = port },
	}.Start(s.Log)
	if err != nil {
		return listener{}, err
	}
	l.stop = func() {
		reviews.drain()
		closePort()
	}
	return l, nil
}

// A drainer counts reviews, since each that is cut off fails somebody's write.
type drainer struct {
	next     http.Handler
	underWay atomic.Int64
	draining atomic.Bool
}

func (d *drainer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.underWay.Add(1)
	defer d.underWay.Add(-1)
	if d.draining.Load() {
		w.Header().Set("Connection", "close") // an open connection would still bring reviews after this Pod has left the Service
	}
	d.next.ServeHTTP(w, r)
}

// drain returns once no review is under way, or after drainTimeout.
func (d *drainer) drain() {
	d.draining.Store(true)
	_ = wait.PollUntilContextTimeout(context.Background(), drainInterval, drainTimeout, true, func(context.Context) (bool, error) {
		return d.underWay.Load() == 0, nil
	})
}
