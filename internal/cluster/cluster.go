// Package cluster is one API server as one value: a connection, what it serves, and a cache of it.
package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// connectAttempts and connectTimeout bound the first contact with the server.
const (
	connectAttempts = 6
	connectTimeout  = 20 * time.Second
)

// A Cluster is safe for concurrent use.
type Cluster struct {
	Wire  *wire.Client
	Cache *cache.Cache
	Kinds *object.Kinds
}

// A Ref identifies an object in all of its versions. Objects of one kind and
// name in two clusters are different objects.
type Ref struct {
	Cluster *Cluster
	Kind    schema.GroupKind
	Key     object.Key
}

// An Observer hears what happens to the watches of a cluster.
type Observer interface {
	// Changed is called under the lock of the store that changed, so it must be
	// quick, and must not read the cache.
	Changed(cache.Change)
	// Failed is called after each failed attempt to list or watch a kind.
	Failed(*Cluster, schema.GroupVersionKind)
	// Recovered is called when a kind that failed can be read again.
	Recovered(*Cluster, schema.GroupVersionKind)
	// Left is called when a namespace stops being cached.
	Left(cache.Departure)
	// Redefined is called when a kind has got another plural or scope.
	Redefined(*Cluster, schema.GroupVersionKind)
}

// Config is what a Cluster needs. Several clusters can share all but Name and REST.
type Config struct {
	Name              string // for people; empty for the operator's own cluster
	REST              *rest.Config
	Kinds             *object.Kinds
	Log               *slog.Logger
	Hot               *store.HotSet
	Scope             func(schema.GroupKind) cache.Scope
	NamespaceSelector labels.Selector // may be nil
	OwnerLabel        string          // a label whose value counts as an owner's UID
	Observer          Observer
}

// New returns a cluster whose cache has not started. It sends nothing.
func New(cfg Config) (*Cluster, error) {
	client, err := wire.New(cfg.REST, cfg.Log)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Wire: client, Kinds: cfg.Kinds}
	c.Cache = cache.New(cache.Config{
		Name: cfg.Name, Client: client, Scheme: cfg.Kinds.Scheme, Log: cfg.Log, Hot: cfg.Hot, Scope: cfg.Scope, OwnerLabel: cfg.OwnerLabel,
		Observe:           cfg.Observer.Changed,
		Failed:            func(kind schema.GroupVersionKind) { cfg.Observer.Failed(c, kind) },
		Recovered:         func(kind schema.GroupVersionKind) { cfg.Observer.Recovered(c, kind) },
		NamespaceSelector: cfg.NamespaceSelector, Left: cfg.Observer.Left,
		Redefined: func(kind schema.GroupVersionKind) { cfg.Observer.Redefined(c, kind) },
	})
	return c, nil
}

// Ref identifies the object of kind at key in this cluster.
func (c *Cluster) Ref(kind schema.GroupVersionKind, key object.Key) Ref {
	return Ref{Cluster: c, Kind: kind.GroupKind(), Key: key}
}

// Connect waits for the server's first answer, so that a wrong address or
// credential is an error at start and not a log line that repeats. It returns nil if ctx ends.
func (c *Cluster) Connect(ctx context.Context) error {
	attempts, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	for failures := 0; ; failures++ {
		_, err := c.Wire.Resolve(attempts, schema.GroupVersionKind{Version: "v1", Kind: "Namespace"})
		switch {
		case err == nil || ctx.Err() != nil:
			return nil
		case apierrors.IsUnauthorized(err):
			return fmt.Errorf("the API server does not accept these credentials; check the kubeconfig or the ServiceAccount's token: %w", err)
		case failures+1 == connectAttempts || attempts.Err() != nil:
			return fmt.Errorf("cannot start without the API server: %w", err)
		}
		select {
		case <-attempts.Done():
		case <-time.After(backoff.Delay(failures, connectTimeout)):
		}
	}
}

// WatchedKind is Kinds.OfType for a function that is shown objects as the watch delivers them.
func (c *Cluster) WatchedKind(goType reflect.Type, named schema.GroupVersionKind, setting string) (schema.GroupVersionKind, error) {
	kind, err := c.Kinds.OfType(goType, named, setting)
	like, _ := reflect.Zero(goType).Interface().(runtime.Object)
	if err == nil && c.Cache.Scope(kind.GroupKind()).OnDemand && !cache.IsMetadata(like) {
		err = fmt.Errorf("only the metadata of each %s is watched; use *metav1.PartialObjectMetadata, or set Bodies to settle.BodiesAlways in Options.Kinds", kind.Kind)
	}
	return kind, err
}
