package hooks

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Host is what package webhook needs of a manager. The manager embeds it, and
// so lends it through [HostOf] without exporting anything.
type Host struct{ parts Parts }

// Parts are the contents of a Host.
type Parts struct {
	Server *Server
	// KindOf returns the kind that a Go type stands for. A generic type needs named.
	KindOf func(goType reflect.Type, named schema.GroupVersionKind, setting string) (schema.GroupVersionKind, error)
	// BeforeRun calls change, unless the manager has started.
	BeforeRun func(what string, change func() error) error
}

// NewHost returns a Host to embed.
func NewHost(parts Parts) Host { return Host{parts} }

func (h *Host) lend() Parts { return h.parts }

// HostOf returns the parts of the Host that manager embeds.
func HostOf(manager interface{ lend() Parts }) Parts { return manager.lend() }
