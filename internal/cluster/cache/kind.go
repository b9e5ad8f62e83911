package cache

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const (
	maxDiscoveryBackoff = 10 * time.Second
	discoveryTimeout    = 30 * time.Second
)

// A kind is the watches of one version of one kind: one for each namespace of its scope.
type kind struct {
	cache *Cache
	gvk   schema.GroupVersionKind
	scope Scope

	discovery  health
	partitions atomic.Pointer[[]*partition] // nil until the server is known to serve the kind
}

func newKind(c *Cache, gvk schema.GroupVersionKind) *kind {
	return &kind{cache: c, gvk: gvk, scope: c.Scope(gvk.GroupKind())}
}

func (k *kind) run(ctx context.Context) {
	defer k.discovery.stop()
	resource, ok := k.discover(ctx)
	if !ok {
		return
	}
	namespaces := k.scope.Namespaces
	if len(namespaces) == 0 || !resource.Namespaced {
		namespaces = []string{""}
	}
	var parts []*partition
	k.cache.mu.Lock()
	for _, namespace := range namespaces {
		parts = append(parts, newPartition(k, resource, namespace))
	}
	k.partitions.Store(&parts)
	k.cache.mu.Unlock()
	k.report(&k.discovery, nil)

	var watches sync.WaitGroup
	for _, p := range parts {
		watches.Go(func() {
			defer close(p.stopped)
			defer p.health.stop()
			p.reflector.Run(ctx)
		})
	}
	watches.Wait()
}

func (k *kind) discover(ctx context.Context) (wire.Resource, bool) {
	for failures := 0; ; failures++ {
		attempt, cancel := context.WithTimeout(ctx, discoveryTimeout)
		resource, err := k.cache.Client.Resolve(attempt, k.gvk)
		cancel()
		if err == nil || ctx.Err() != nil {
			return resource, err == nil
		}
		if failures == 0 {
			k.cache.Log.Warn("Cannot watch yet; will keep trying", "kind", k.gvk.Kind, "apiVersion", k.gvk.GroupVersion().String(), "error", err)
		}
		k.report(&k.discovery, err)
		sleep(ctx, backoff.Delay(failures, maxDiscoveryBackoff))
	}
}

// report records a watch's latest news, and announces a recovery.
func (k *kind) report(h *health, err error) {
	if apierrors.IsNotFound(err) { // of the resource; it must not read as a missing object
		err = &meta.NoKindMatchError{GroupKind: k.gvk.GroupKind(), SearchedVersions: []string{k.gvk.Version}}
	}
	if h.set(err) {
		k.cache.Recovered(k.gvk)
	} else if err != nil {
		k.cache.Failed(k.gvk)
	}
}

// covering returns the partitions that hold namespace, or all of them for "".
func (k *kind) covering(namespace string) []*partition {
	all := k.partitions.Load()
	if all == nil {
		return nil
	}
	if namespace == "" {
		return *all
	}
	for i, p := range *all {
		if p.Namespace == "" || p.Namespace == namespace {
			return (*all)[i : i+1]
		}
	}
	return nil
}

// readable waits until the partitions covering namespace can be read, or cannot.
func (k *kind) readable(ctx context.Context, namespace string) ([]*partition, error) {
	if err := k.await(ctx, &k.discovery); err != nil {
		return nil, err
	}
	parts := k.covering(namespace)
	if len(parts) == 0 {
		return nil, &ScopeError{Kind: k.gvk.Kind, Namespace: namespace, Cached: k.scope.Namespaces}
	}
	for _, p := range parts {
		if err := k.await(ctx, &p.health); err != nil {
			return nil, err
		}
		if err := p.awaitCatchUp(ctx); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

func (k *kind) await(ctx context.Context, h *health) error {
	for {
		changed, err := h.readable()
		if err == nil {
			return nil
		}
		// A kind installed a moment ago is only waiting for its watch's next attempt.
		if !errors.Is(err, errFirstList) && (!meta.IsNoMatchError(err) || !k.served(ctx)) {
			return fmt.Errorf("reading %s: %w", k.gvk.Kind, err)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("waiting for the first list of %s: %w", k.gvk.Kind, context.Cause(ctx))
		}
	}
}

func (k *kind) served(ctx context.Context) bool {
	_, err := k.cache.Client.Resolve(ctx, k.gvk)
	return err == nil
}

// A ScopeError is a read in a namespace that the cache does not hold.
type ScopeError struct {
	Kind, Namespace string
	Cached          []string
}

func (e *ScopeError) Error() string {
	return fmt.Sprintf("%s is not cached in namespace %q, only in %s; add it to Options.Namespaces or to the kind's entry in Options.Kinds, or read with settle.Live()",
		e.Kind, e.Namespace, strings.Join(e.Cached, ", "))
}

// Reason is the reason of the condition that a pass which returns e gets.
func (e *ScopeError) Reason() string { return "OutsideCache" }
