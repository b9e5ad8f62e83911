package cache

import (
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const (
	sweepPeriod = time.Minute
	// A body goes at this many sweeps since it was read or needed. One would not
	// do: a key needs nothing from the start of a pass until the pass reads.
	maxIdleSweeps = 3
)

// bodies holds the whole objects that were read where the store has only a part: the
// metadata of an on-demand kind, or protobuf with fields that the scheme's type lacks.
// Each is good for one UID and resourceVersion, and stays while a key depends on it.
type bodies struct {
	mu       sync.Mutex
	held     map[types.NamespacedName]*body
	bytes    int
	sweeping bool // a sweep is due
}

type body struct {
	wire.Object
	uid             types.UID
	resourceVersion string
	idleSweeps      int
	self            bool // it is a key's own object, which the key needs for as long as it lasts
}

func (b *body) isOf(e *store.Entry) bool {
	return b != nil && e != nil && b.uid == e.UID() && b.resourceVersion == e.ResourceVersion()
}

// with calls f with the body of e under the lock, if it is held.
func (b *bodies) with(e *store.Entry, f func(*body)) (held bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	found := b.held[e.Key()]
	if held = found.isOf(e); held {
		f(found)
	}
	return held
}

func (b *bodies) get(e *store.Entry) (obj wire.Object, held bool) {
	held = b.with(e, func(found *body) { obj = found.Object })
	return obj, held
}

func (b *bodies) drop(e *store.Entry) { b.with(e, func(*body) { b.dropLocked(e.Key()) }) }

func (b *bodies) dropLocked(key types.NamespacedName) {
	if old := b.held[key]; old != nil {
		b.bytes -= len(old.Data)
		delete(b.held, key)
	}
}

func (b *bodies) size() (objects, bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.held), b.bytes
}

// keepBody holds a copy of obj, unless the store has another version.
func (p *partition) keepBody(obj wire.Object, m wire.Meta, self bool) {
	b, key, kept := &p.bodies, keyOf(m), &body{uid: m.UID, resourceVersion: m.ResourceVersion, self: self}
	e, _ := p.store.Get(key)
	if !kept.isOf(e) {
		return
	}
	kept.Object = wire.Object{Encoding: obj.Encoding, Data: slices.Clone(obj.Data)}
	b.mu.Lock()
	if b.dropLocked(key); b.held == nil {
		b.held = map[types.NamespacedName]*body{}
	}
	b.held[key], b.bytes = kept, b.bytes+len(obj.Data)
	if !b.sweeping {
		b.sweeping = true
		time.AfterFunc(sweepPeriod, p.sweepBodies)
	}
	b.mu.Unlock()
	if now, _ := p.store.Get(key); !kept.isOf(now) { // it changed before the body was in place
		b.drop(e)
	}
}

// sweepBodies drops those that have not been read lately, and that no key depends on.
func (p *partition) sweepBodies() {
	b := &p.bodies
	var idle []types.NamespacedName
	b.mu.Lock()
	for key, held := range b.held {
		if held.idleSweeps++; held.idleSweeps > 1 && !held.self {
			idle = append(idle, key)
		}
	}
	b.mu.Unlock()
	for _, key := range idle {
		if e, _ := p.store.Get(key); e != nil && p.isNeeded(e) {
			b.with(e, func(held *body) { held.idleSweeps = 0 })
		}
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	for _, key := range idle {
		if held := b.held[key]; held != nil && held.idleSweeps >= maxIdleSweeps {
			b.dropLocked(key)
		}
	}
	if b.sweeping = len(b.held) > 0 && p.ctx.Err() == nil; b.sweeping {
		time.AfterFunc(sweepPeriod, p.sweepBodies)
	} else {
		b.held, b.bytes = nil, 0
	}
}

func (p *partition) isNeeded(e *store.Entry) bool {
	c := p.kind.cache
	for known := range c.dependents.Range {
		if keys, ok := known.(Dependents); ok && keys.Need(Change{Change: store.Change{New: e}, Cache: c, Kind: p.kind.gvk, Store: p.store}) {
			return true
		}
	}
	return false
}

// needsBody reports whether e lacks something that r asks for.
func (p *partition) needsBody(e *store.Entry, r Read) bool {
	if p.kind.scope.OnDemand {
		return !IsMetadata(r.Like)
	}
	if !r.Whole || e.Encoding() != wire.Protobuf {
		return false
	}
	raw, err := e.Raw()
	return err == nil && p.kind.cache.hidesFields(p.kind.gvk, raw)
}

// body returns the whole of e, or of a newer version. It is NotFound if e has gone since.
func (p *partition) body(ctx context.Context, e *store.Entry, r Read) (obj wire.Object, err error) {
	c := p.kind.cache
	held := p.bodies.with(e, func(found *body) { obj, found.idleSweeps, found.self = found.Object, 0, found.self || r.Self })
	if held && (!r.Whole || !c.hidesFields(r.Kind, obj)) {
		return obj, nil
	}
	if !p.kind.scope.OnDemand { // a cached read of such a kind needs no right to get
		obj, err = c.fetchAsAllowed(ctx, r, e.Key())
	} else if obj, err = c.fetch(ctx, p.Resource, e.Key(), "", r.Whole); err == nil {
		err = c.learn(r.Kind, obj, learnOptions{})
	}
	if apierrors.IsNotFound(err) {
		p.doubt(e.Key())
	}
	if err != nil || r.transient {
		return obj, err
	}
	m, err := obj.Meta()
	if err == nil {
		p.keepBody(obj, m, r.Self)
	}
	return obj, err
}
