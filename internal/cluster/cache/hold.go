package cache

import (
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// idleTimeout is how long a watch outlives its last holder and its last read.
const idleTimeout = 45 * time.Second

// errIdle is the cause with which the context of an unused watch ends.
var errIdle = errors.New("nothing uses the watch")

// A hold counts the users of one kind in one namespace, or in all of them.
//
// A kind is watched exactly while it has a hold, and a partition runs exactly
// while a hold includes its namespace. A read counts as a user until it returns,
// so it never sees a store that writes no longer reach.
//
// A watch that starts again needs nothing from the last one. Its partition is
// published before it lists, and the list is consistent. So a write or a live
// read either finds the partition, or ended before the list and shows in it.
type hold struct {
	kind      *kind
	namespace string

	// Cache.mu guards these.
	users     int
	idleSince time.Time   // when users last fell to zero
	timer     *time.Timer // non-nil while a call of expire is due
}

// Watch keeps gvk watched in its whole scope until release is called.
func (c *Cache) Watch(gvk schema.GroupVersionKind) (release func()) { return c.WatchIn(gvk, "") }

// WatchIn is Watch for one namespace, or for all of them if it is empty. It
// does not wait, and does nothing unless the cache is running.
func (c *Cache) WatchIn(gvk schema.GroupVersionKind, namespace string) (release func()) {
	h := c.acquire(gvk, namespace)
	if h == nil {
		return func() {}
	}
	return sync.OnceFunc(h.release)
}

// acquire adds a user, and starts the watches that it needs. It returns nil unless the cache is running.
func (c *Cache) acquire(gvk schema.GroupVersionKind, namespace string) *hold {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx == nil {
		return nil
	}
	k := c.findLocked(gvk)
	if k == nil {
		k = c.startKindLocked(gvk)
	}
	if k.clusterWide() {
		namespace = "" // one hold will do for one partition
	}
	h := k.holds[namespace]
	if h == nil {
		h = &hold{kind: k, namespace: namespace}
		k.holds[namespace] = h
		k.syncPartitionsLocked(namespace)
	}
	h.users++
	return h
}

func (h *hold) release() {
	k := h.kind
	k.cache.mu.Lock()
	defer k.cache.mu.Unlock()
	if h.users--; h.users > 0 || k.ctx.Err() != nil {
		return
	}
	h.idleSince = time.Now()
	if h.timer == nil {
		h.timer = time.AfterFunc(idleTimeout, h.expire)
	}
}

// expire removes the hold if it has been idle for long enough. Reads leave the
// timer alone, so it may find that one has come since.
func (h *hold) expire() {
	k := h.kind
	k.cache.mu.Lock()
	defer k.cache.mu.Unlock()
	if h.users > 0 || k.ctx.Err() != nil {
		h.timer = nil
		return
	}
	if left := idleTimeout - time.Since(h.idleSince); left > 0 {
		h.timer.Reset(left)
		return
	}
	delete(k.holds, h.namespace)
	k.syncPartitionsLocked(h.namespace)
	if len(k.holds) == 0 {
		k.cache.removeLocked(k)
		k.cancel(errIdle)
	}
}

// heldLocked reports whether some hold includes namespace.
func (k *kind) heldLocked(namespace string) bool {
	return k.holds[""] != nil || k.holds[namespace] != nil
}

func (k *kind) stopTimersLocked() {
	for _, h := range k.holds {
		if h.timer != nil {
			h.timer.Stop()
		}
	}
}
