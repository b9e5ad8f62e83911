package cache

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wait"
)

// A lookup is one read's access to the stores, and the only way to it.
//
// begin holds the watch and registers the dependency, and can neither fail nor
// wait. So however a read ends, its pass is woken by a later change, or by the
// kind's recovery if the read did not get as far as a store.
type lookup struct {
	Dependency
	hold    *hold
	tracker Tracker // nil if the read is untracked
	receipt Receipt
}

// begin starts a lookup, which the caller must end. It returns nil if the stores
// have no part in the read: it is live and untracked, or the cache is not running.
func (c *Cache) begin(r Read, d Dependency) *lookup {
	if r.live() && r.Tracker == nil {
		return nil
	}
	d.Cache, d.Kind, d.Self, d.View = c, r.Kind, r.Self && d.Query == nil, r.View
	if r.Whole {
		c.Expect(r.Kind, r.Like)
	}
	h := c.acquire(r.Kind, d.Namespace())
	if h == nil {
		return nil
	}
	if r.Tracker != nil {
		if _, known := c.dependents.Load(r.Tracker.Dependents()); !known {
			c.dependents.Store(r.Tracker.Dependents(), nil)
		}
	}
	l := &lookup{Dependency: d, hold: h, tracker: r.Tracker}
	l.depend()
	return l
}

// end may be called on a nil lookup.
func (l *lookup) end() {
	if l != nil {
		l.hold.release()
	}
}

// depend registers the dependency, without its namespace if the kind is known to have none.
func (l *lookup) depend() {
	if l.hold.kind.clusterScoped() {
		l.Key.Namespace = ""
		if l.Query != nil {
			q := *l.Query
			q.Namespace, l.Query = "", &q
		}
	}
	if l.tracker != nil {
		l.receipt = l.tracker.Depend(l.Dependency)
	}
}

func (l *lookup) saw(positions ...Position) {
	if l.receipt != nil {
		l.receipt.Saw(positions...)
	}
}

// readable waits until the partitions that the read covers can be read, or cannot.
func (l *lookup) readable(ctx context.Context) ([]*partition, error) {
	k := l.hold.kind
	if l.Self && k.clusterWide() { // every key of the controller needs this store, so none could run instead
		ctx = wait.With(ctx, nil)
	}
	if err := k.await(ctx, &k.discovery); err != nil {
		return nil, err
	}
	if k.clusterScoped() && l.Namespace() != "" {
		l.saw() // this dependency predates discovery, and no object can match it
		l.depend()
	}
	parts := k.covering(l.Namespace())
	if len(parts) == 0 && (l.Query == nil || l.Namespace() != "") { // a selector may match no namespace
		return nil, &ScopeError{Kind: k.gvk.Kind, Namespace: l.Namespace(), Cached: k.scope.Namespaces}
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

// entry returns the object that a Get asks for, or nil, and its partition.
func (l *lookup) entry(ctx context.Context) (*partition, *store.Entry, error) {
	parts, err := l.readable(ctx)
	if err != nil {
		return nil, nil, err
	}
	p := parts[0]
	if _, err := Locate(p.Resource, l.Key); err != nil {
		l.saw() // no recovery would help
		return nil, nil, err
	}
	if err := p.resolve(ctx, l.Key); err != nil {
		return nil, nil, err
	}
	e, seq := p.store.Get(l.Key)
	l.saw(Position{p.store, seq})
	return p, e, nil
}

// partitions returns the partitions that a list must read, free of doubts. It
// takes their positions before the caller reads them, so that a change in between
// costs at worst a needless pass.
func (l *lookup) partitions(ctx context.Context) ([]*partition, error) {
	parts, err := l.readable(ctx)
	if err != nil {
		return nil, err
	}
	for _, p := range parts {
		if err := p.resolveAll(ctx, l.Namespace()); err != nil {
			return nil, err
		}
	}
	positions := make([]Position, len(parts))
	for i, p := range parts {
		_, seq := p.store.Get(types.NamespacedName{})
		positions[i] = Position{p.store, seq}
	}
	l.saw(positions...)
	return parts, nil
}

// track readies the watch that will wake the pass after a live read. Such a read
// may be outside the cached namespaces. It does nothing for a nil lookup.
func (l *lookup) track(ctx context.Context) (err error) {
	switch {
	case l == nil:
	case l.Query == nil:
		_, _, err = l.entry(ctx)
	default:
		_, err = l.partitions(ctx)
	}
	if isScopeError(err) {
		l.saw()
		return nil
	}
	// The server may answer this read although the kind cannot be listed. Its recovery will wake the pass.
	if failure, ok := errors.AsType[*UnreadableError](err); ok && failure.BlockedReason() == kindUnavailable && ctx.Err() == nil {
		return nil
	}
	return err
}
