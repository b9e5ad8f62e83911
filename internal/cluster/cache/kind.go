package cache

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const (
	maxDiscoveryBackoff = 10 * time.Second
	discoveryTimeout    = 30 * time.Second
)

// A kind is the watches of one version of one kind. Once it has stopped it stays
// so, and a later read makes another.
type kind struct {
	cache  *Cache
	gvk    schema.GroupVersionKind
	scope  Scope           // without its namespaces if it is Selected; see present
	ctx    context.Context // ends, under Cache.mu, when the kind stops
	cancel context.CancelCauseFunc

	discovery health
	resource  atomic.Pointer[wire.Resource] // nil until the server is known to serve the kind

	// Cache.mu guards these. Both are by namespace, where "" stands for all.
	holds      map[string]*hold
	partitions map[string]*partition
}

func (c *Cache) startKindLocked(gvk schema.GroupVersionKind) *kind {
	k := &kind{cache: c, gvk: gvk, scope: c.Config.Scope(gvk.GroupKind()), holds: map[string]*hold{}, partitions: map[string]*partition{}}
	k.ctx, k.cancel = context.WithCancelCause(c.ctx)
	k.discovery.began = time.Now()
	c.kinds[gvk.GroupKind()] = append(c.kinds[gvk.GroupKind()], k)
	c.watches.Go(k.discover)
	return k
}

// discover waits for the server to serve the kind, and then starts the partitions that are held.
func (k *kind) discover() {
	for failures := 0; k.ctx.Err() == nil; failures++ {
		attempt, cancel := context.WithTimeout(k.ctx, discoveryTimeout)
		resource, err := k.cache.Client.Resolve(attempt, k.gvk)
		if err == nil && resource.Namespaced && k.scope.Selected {
			err = k.cache.selection.await(attempt)
		}
		cancel()
		if err == nil && k.discovered(resource) {
			k.discovery.set(nil)
			if failures > 0 { // otherwise the end of the first list reports the recovery
				k.cache.Recovered(k.gvk)
			}
			return
		}
		if k.ctx.Err() != nil {
			break
		}
		if failures == 0 {
			k.cache.Log.Warn("Cannot watch yet; will keep trying", "kind", k.gvk.Kind, "apiVersion", k.gvk.GroupVersion().String(), "error", err)
		}
		k.report(&k.discovery, err)
		sleep(k.ctx, backoff.Delay(failures, maxDiscoveryBackoff))
	}
	k.reportStopped(k.ctx, &k.discovery)
}

// discovered records the kind's resource, unless the kind has stopped.
func (k *kind) discovered(resource wire.Resource) bool {
	k.cache.mu.Lock()
	defer k.cache.mu.Unlock()
	if k.ctx.Err() != nil {
		return false
	}
	k.resource.Store(&resource)
	k.syncPartitionsLocked("")
	return true
}

// clusterScoped reports whether the kind is known to have no namespaces.
func (k *kind) clusterScoped() bool {
	resource := k.resource.Load()
	return resource != nil && !resource.Namespaced
}

// clusterWide reports whether one partition holds all of the kind.
func (k *kind) clusterWide() bool {
	return k.scope.IncludesAll() && !k.scope.ByNamespace || k.clusterScoped()
}

// syncPartitionsLocked starts or stops the partition of namespace, or all of
// them for "", so that those run which are in scope and held.
func (k *kind) syncPartitionsLocked(namespace string) {
	switch {
	case k.resource.Load() == nil:
	case k.clusterWide():
		k.setRunningLocked("", len(k.holds) > 0)
	case k.scope.ByNamespace:
		k.setRunningLocked(namespace, k.holds[namespace] != nil)
		for held := range k.holds {
			if namespace == "" { // they may have been held since before discovery
				k.setRunningLocked(held, true)
			}
		}
	case namespace != "":
		k.setRunningLocked(namespace, k.present().Includes(namespace) && k.heldLocked(namespace))
	default:
		for _, namespace := range k.present().Namespaces {
			k.setRunningLocked(namespace, k.heldLocked(namespace))
		}
	}
}

func (k *kind) setRunningLocked(namespace string, wanted bool) {
	switch p := k.partitions[namespace]; {
	case wanted && p == nil:
		p = newPartitionLocked(k, namespace)
		k.partitions[namespace] = p
		k.cache.watches.Go(p.run)
	case !wanted && p != nil:
		delete(k.partitions, namespace)
		p.cancel(errIdle)
	}
}

// covering returns the running partitions that hold namespace, or all of them, in order, for "".
func (k *kind) covering(namespace string) []*partition {
	k.cache.mu.Lock()
	defer k.cache.mu.Unlock()
	return k.coveringLocked(namespace)
}

func (k *kind) coveringLocked(namespace string) (parts []*partition) {
	namespaces := []string{namespace}
	if k.clusterWide() {
		namespaces[0] = ""
	} else if namespace == "" && !k.scope.ByNamespace {
		namespaces = k.present().Namespaces
	}
	for _, namespace := range namespaces {
		if p := k.partitions[namespace]; p != nil {
			parts = append(parts, p)
		}
	}
	return parts
}

// holdingLocked returns the partitions that could hold an object in namespace, or in any for "".
func (k *kind) holdingLocked(namespace string) (parts []*partition) {
	if !k.scope.ByNamespace {
		return k.coveringLocked(namespace)
	}
	if namespace == "" {
		return slices.Collect(maps.Values(k.partitions))
	}
	for _, p := range []*partition{k.partitions[namespace], k.partitions[""]} {
		if p != nil {
			parts = append(parts, p)
		}
	}
	return parts
}

// report records the result of an attempt to discover, list or watch, and announces it.
func (k *kind) report(h *health, err error) {
	if apierrors.IsNotFound(err) { // it is about the resource, and must not look like a missing object
		err = wire.NoSuchKind(k.gvk)
	}
	if h.set(err) {
		k.cache.Recovered(k.gvk)
	} else if err != nil {
		k.cache.Failed(k.gvk)
	}
}

// reportStopped ends the reads that wait on h. A failure of a watch that nothing needs is over.
func (k *kind) reportStopped(ctx context.Context, h *health) {
	unreadable, failure := h.state()
	h.set(errStopped)
	if unreadable != nil && failure != nil && errors.Is(context.Cause(ctx), errIdle) {
		k.cache.Recovered(k.gvk)
	}
}
