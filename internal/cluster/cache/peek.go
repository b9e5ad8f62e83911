package cache

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// The methods here show the stores as they are, without starting a watch, waiting or asking the server.

// Peek returns key's entry, if any, and the store that would hold it, if any.
func (c *Cache) Peek(gvk schema.GroupVersionKind, key types.NamespacedName) (*store.Store, *store.Entry) {
	for _, p := range c.partitions(gvk, key.Namespace) {
		e, _ := p.store.Get(key)
		return p.store, e
	}
	return nil, nil
}

// Keys calls f with the key of each object of gvk that matches q.
func (c *Cache) Keys(gvk schema.GroupVersionKind, q store.Query, f func(types.NamespacedName)) {
	for _, p := range c.partitions(gvk, q.Namespace) {
		for e := range p.entries(q) {
			f(e.Key())
		}
	}
}

// Secrets yields the Secrets in namespace whose bodies are held.
func (c *Cache) Secrets(namespace string) iter.Seq[*corev1.Secret] {
	gvk := corev1.SchemeGroupVersion.WithKind("Secret")
	return func(yield func(*corev1.Secret) bool) {
		for _, p := range c.partitions(gvk, namespace) {
			for e := range p.entries(store.Query{Namespace: namespace}) {
				raw, held := p.heldBody(e)
				if secret := new(corev1.Secret); held && raw.Decode(gvk, secret) == nil && !yield(secret) {
					return
				}
			}
		}
	}
}

func (c *Cache) partitions(gvk schema.GroupVersionKind, namespace string) []*partition {
	if k := c.existing(gvk); k != nil {
		return k.covering(namespace)
	}
	return nil
}

// heldBody returns the whole of e, unless that would take a request.
func (p *partition) heldBody(e *store.Entry) (wire.Object, bool) {
	if p.kind.scope.OnDemand {
		return p.bodies.get(e)
	}
	raw, err := e.Raw()
	return raw, err == nil
}

// entries yields the matches of q, holding a page of them at a time.
func (p *partition) entries(q store.Query) iter.Seq[*store.Entry] {
	return func(yield func(*store.Entry) bool) {
		for after := (types.NamespacedName{}); ; {
			page, _, _ := p.store.Page(q, after, pageSize) // only a user's index can fail
			for _, e := range page {
				if after = e.Key(); !yield(e) {
					return
				}
			}
			if len(page) < pageSize {
				return
			}
		}
	}
}
