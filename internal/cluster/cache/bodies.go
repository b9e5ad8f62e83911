package cache

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// bodies holds the whole objects that were read of an on-demand kind. Each is
// good for one UID and resourceVersion.
type bodies struct {
	mu   sync.Mutex
	held map[types.NamespacedName]body
}

type body struct {
	wire.Object
	uid             types.UID
	resourceVersion string
}

func (b body) isOf(e *store.Entry) bool {
	return e != nil && b.uid == e.UID() && b.resourceVersion == e.ResourceVersion()
}

func (b *bodies) get(e *store.Entry) (wire.Object, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	held, ok := b.held[e.Key()]
	return held.Object, ok && held.isOf(e)
}

func (b *bodies) drop(e *store.Entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held[e.Key()].isOf(e) {
		delete(b.held, e.Key())
	}
}

func (b *bodies) size() (objects, bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, held := range b.held {
		bytes += len(held.Data)
	}
	return len(b.held), bytes
}

// keepBody holds obj for as long as the store has that version.
func (p *partition) keepBody(obj wire.Object, m wire.Meta) {
	key, held := keyOf(m), body{obj, m.UID, m.ResourceVersion}
	e, _ := p.store.Get(key)
	if !held.isOf(e) {
		return
	}
	p.bodies.mu.Lock()
	if p.bodies.held == nil {
		p.bodies.held = map[types.NamespacedName]body{}
	}
	p.bodies.held[key] = held
	p.bodies.mu.Unlock()
	if now, _ := p.store.Get(key); !held.isOf(now) { // it changed before the body was in place, so nothing else will drop it
		p.bodies.drop(e)
	}
}

// body returns the whole of e, or of a newer version. It is NotFound if e has gone since.
func (p *partition) body(ctx context.Context, e *store.Entry, keep bool) (wire.Object, error) {
	if obj, ok := p.bodies.get(e); ok {
		return obj, nil
	}
	c := p.kind.cache
	obj, err := c.fetch(ctx, p.Resource, e.Key(), "", false)
	if apierrors.IsNotFound(err) {
		p.doubt(e.Key())
	}
	if err != nil {
		return obj, err
	}
	return obj, c.learn(p.kind.gvk, obj, learnOptions{keepBody: keep})
}
