package endpoint

import (
	"context"
	"net/http"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// A Host is the transport of an API server in this process, which calls webhooks with no network between.
type Host interface {
	// ServeWebhooks has handlers called, by path, until stop is. The end of ctx says that stop is near.
	ServeWebhooks(ctx context.Context, handlers map[string]http.Handler) (stop func())
}

// HostOf returns the Host that cfg leads to, or nil.
func HostOf(cfg *rest.Config) Host {
	if cfg == nil {
		return nil
	}
	for transport := cfg.Transport; ; {
		switch t := transport.(type) {
		case Host:
			return t
		case utilnet.RoundTripperWrapper:
			transport = t.WrappedRoundTripper()
		default:
			return nil
		}
	}
}
