package cache

import (
	"context"
	"errors"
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
	bodies    bodies
	doubts    doubts
}

func newPartitionLocked(k *kind, namespace string) *partition {
	c := k.cache
	p := &partition{kind: k, joined: k.cache.selection.changing}
	p.ctx, p.cancel = context.WithCancelCause(k.ctx)
	p.health.began = time.Now()
	p.Selection = wire.Selection{Resource: *k.resource.Load(), Namespace: namespace, Format: c.storedFormat(k.gvk)}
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
	p.kind.cache.Observe(Change{Change: c, Cache: p.kind.cache, Kind: p.kind.gvk, Store: p.store, partition: p})
	if c.Old != nil {
		p.bodies.drop(c.Old)
	}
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
