package cache

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/observe/redact"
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
		p.eachKey(q, f)
	}
}

// Secrets returns the values of the Secrets in namespace whose bodies are held.
func (c *Cache) Secrets(namespace string) *redact.Values {
	values, gvk := &redact.Values{}, corev1.SchemeGroupVersion.WithKind("Secret")
	for _, p := range c.partitions(gvk, namespace) {
		p.eachKey(store.Query{Namespace: namespace}, func(key types.NamespacedName) {
			e, _ := p.store.Get(key)
			if e == nil {
				return
			}
			raw, held := p.bodies.get(e)
			if !p.kind.scope.OnDemand {
				var err error
				raw, err = e.Raw()
				held = err == nil
			}
			if secret := new(corev1.Secret); held && raw.Decode(gvk, secret) == nil {
				values.Add(secret)
			}
		})
	}
	return values
}

func (c *Cache) partitions(gvk schema.GroupVersionKind, namespace string) []*partition {
	if k := c.existing(gvk); k != nil {
		return k.covering(namespace)
	}
	return nil
}

func (p *partition) eachKey(q store.Query, f func(types.NamespacedName)) {
	for after := (types.NamespacedName{}); ; {
		entries, _, _ := p.store.Page(q, after, pageSize) // only a user's index can fail
		for _, e := range entries {
			after = e.Key()
			f(after)
		}
		if len(entries) < pageSize {
			return
		}
	}
}
