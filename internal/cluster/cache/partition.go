package cache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/reflector"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// A partition is one watch and its store: a kind in one namespace, or in all of them.
type partition struct {
	wire.Selection
	kind      *kind
	joined    bool            // its namespace was selected after the kind had started
	ctx       context.Context // ends when the partition stops
	cancel    context.CancelCauseFunc
	store     *store.Store
	reflector *reflector.Reflector
	health    health
	lag       lag
	bodies    bodies // of an on-demand kind

	mu     sync.Mutex
	doubts map[types.NamespacedName]uint64 // the value of raised when each was last raised
	raised uint64
}

func newPartitionLocked(k *kind, namespace string) *partition {
	c := k.cache
	p := &partition{kind: k, joined: k.cache.selection.changing, doubts: map[types.NamespacedName]uint64{}}
	p.ctx, p.cancel = context.WithCancelCause(k.ctx)
	p.health.began = time.Now()
	p.Selection = wire.Selection{Resource: *k.resource.Load(), Namespace: namespace, Format: c.Format(k.gvk)}
	if k.scope.Labels != nil {
		p.Labels = k.scope.Labels.String()
	}
	if k.scope.Fields != nil {
		p.Fields = k.scope.Fields.String()
	}
	p.store = c.newStoreLocked(k.gvk, store.Config{Hot: c.Hot, Observe: p.observe})
	cfg := reflector.Config{
		Client: c.Client, Store: p.store, Log: c.Log,
		Kind: k.gvk, Namespace: namespace, Labels: p.Labels, Fields: p.Fields,
		Resolved: p.resolved,
		Health:   func(err error) { k.report(&p.health, err) },
	}
	if k.scope.OnDemand {
		p.Format = wire.Format{Protobuf: true, MetadataOnly: true}
		cfg.Transform = wire.Object.MetadataOnly
	}
	cfg.Format = p.Format
	p.reflector = reflector.New(cfg)
	return p
}

// run feeds the store until the partition stops.
func (p *partition) run() {
	p.reflector.Run(p.ctx)
	p.kind.reportStopped(p.ctx, &p.health)
	// An idle store has no reader, and a remembered Change would keep all of it in memory.
	if errors.Is(context.Cause(p.ctx), errIdle) {
		p.store.Clear()
	}
}

func (p *partition) observe(c store.Change) {
	if p.ctx.Err() != nil { // another partition may report these objects by now
		return
	}
	if p.kind.scope.OnDemand && c.Old != nil {
		p.bodies.drop(c.Old)
	}
	p.kind.cache.Observe(Change{Change: c, Cache: p.kind.cache, Kind: p.kind.gvk, Store: p.store})
}

// saw stores an object that the server returned and the watch's selectors match.
func (p *partition) saw(obj wire.Object) (err error) {
	if p.kind.scope.OnDemand {
		if obj, err = obj.MetadataOnly(); err != nil {
			return err
		}
	}
	return p.store.Saw(obj)
}

// doubt notes that the store may be behind what this process knows of key.
func (p *partition) doubt(key types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.raised++
	p.doubts[key] = p.raised
}

// resolve asks the server about key if it is in doubt.
func (p *partition) resolve(ctx context.Context, key types.NamespacedName) error {
	p.mu.Lock()
	raised, doubted := p.doubts[key]
	p.mu.Unlock()
	if !doubted {
		return nil
	}
	if err := p.refresh(ctx, key); err != nil {
		return fmt.Errorf("checking what became of %s %s: %w", p.kind.gvk.Kind, key, err)
	}
	// A doubt raised during the request may be about a later write, so it stays.
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.doubts[key] == raised {
		delete(p.doubts, key)
	}
	return nil
}

// resolveAll resolves every doubt in namespace, or in all of them for "".
func (p *partition) resolveAll(ctx context.Context, namespace string) error {
	p.mu.Lock()
	var doubts map[types.NamespacedName]uint64
	if len(p.doubts) > 0 {
		doubts = maps.Clone(p.doubts)
	}
	p.mu.Unlock()
	for key := range doubts {
		if namespace != "" && key.Namespace != namespace {
			continue
		}
		if err := p.resolve(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// refresh lists key under the watch's own selectors. Unlike a get, that says
// whether it belongs in the store, and gives a resourceVersion for its absence.
func (p *partition) refresh(ctx context.Context, key types.NamespacedName) error {
	one := p.Selection
	one.Namespace, one.Fields = key.Namespace, fields.OneTermEqualSelector("metadata.name", key.Name).String()
	if p.Fields != "" {
		one.Fields += "," + p.Fields
	}
	found := false
	version, err := p.kind.cache.Client.List(ctx, one, func(obj wire.Object) error {
		found = true
		return p.saw(obj)
	})
	if err == nil && !found {
		p.store.SawAbsent(key, version)
	}
	return p.kind.cache.unserved(p.kind.gvk, err)
}
