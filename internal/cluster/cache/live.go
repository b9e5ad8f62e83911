package cache

import (
	"context"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// getLive asks the server, and passes the answer on to the stores, so that a
// later cached read does not go back in time.
func (c *Cache) getLive(ctx context.Context, r Read, key types.NamespacedName) (runtime.Object, error) {
	resource, err := c.resolveLive(ctx, r)
	if err != nil {
		return nil, err
	}
	if key, err = Locate(resource, key); err != nil {
		return nil, err
	}
	if k := c.watchIfTracked(r); k != nil {
		if _, _, err := k.entry(ctx, r, key); err != nil && !isScopeError(err) {
			return nil, err
		}
	}
	obj, err := c.fetch(ctx, resource, key, r.Subresource, r.Whole)
	if apierrors.IsNotFound(err) && r.Subresource == "" {
		c.doubtPresence(r.Kind.GroupKind(), key)
	}
	if err != nil {
		return nil, err
	}
	if !returnsObject(r.Subresource) {
		return c.DecodeAsNamed(obj, r.Like)
	}
	if err := c.learn(r.Kind, obj, lesson{}); err != nil {
		return nil, err
	}
	return c.decodeNamed(obj, r.Kind, key, r.Like)
}

func (c *Cache) fetch(ctx context.Context, resource wire.Resource, key types.NamespacedName, subresource string, whole bool) (wire.Object, error) {
	req := wire.Request{Method: http.MethodGet, Resource: resource, Namespace: key.Namespace, Name: key.Name, Subresource: subresource}
	if returnsObject(subresource) {
		req.Format = c.formatOrJSON(resource.Kind, whole)
	}
	reply, err := c.Client.Do(ctx, req)
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && subresource == "" && !namesObject(refusal, key.Name) {
		err = c.unserved(resource.Kind, err)
	}
	return reply.Object, err
}

func namesObject(refusal *apierrors.StatusError, name string) bool {
	details := refusal.ErrStatus.Details
	return details != nil && details.Name == name && !apierrors.IsUnexpectedServerError(refusal)
}

// unserved keeps a 404 for the resource itself from reading as a missing object.
func (c *Cache) unserved(gvk schema.GroupVersionKind, err error) error {
	if !apierrors.IsNotFound(err) {
		return err
	}
	c.Client.Forget(gvk)
	return wire.NoSuchKind(gvk)
}

// listLive lists into a store of its own, so that live and cached lists mean the same.
func (c *Cache) listLive(ctx context.Context, r Read, q store.Query) (*store.Store, store.Query, error) {
	resource, err := c.resolveLive(ctx, r)
	if err != nil {
		return nil, q, err
	}
	if !resource.Namespaced {
		q.Namespace = ""
	}
	if k := c.watchIfTracked(r); k != nil {
		parts, _, err := k.partitionsFor(ctx, r, q)
		if err != nil && !isScopeError(err) {
			return nil, q, err
		}
		for _, p := range parts {
			r.Tracker.List(p.store, q, func() uint64 { _, seq := p.store.Get(types.NamespacedName{}); return seq })
		}
	}
	selection := wire.Selection{Resource: resource, Format: c.formatOrJSON(r.Kind, r.Whole)}
	if q.Labels != nil {
		selection.Labels = q.Labels.String()
	}
	// Like a cached list, one that names no namespace keeps to the kind's own.
	namespaces := c.Scope(r.Kind.GroupKind()).Namespaces
	if q.Namespace != "" || !resource.Namespaced || len(namespaces) == 0 {
		namespaces = []string{q.Namespace}
	}
	c.mu.RLock()
	s := c.newStore(r.Kind, store.Config{})
	c.mu.RUnlock()
	listing, version := s.BeginList(), ""
	for _, selection.Namespace = range namespaces {
		version, err = c.Client.List(ctx, selection, func(obj wire.Object) error {
			return errors.Join(listing.Put(obj), c.learn(r.Kind, obj, lesson{inBulk: true}))
		})
		if err != nil {
			return nil, q, c.unserved(r.Kind, err)
		}
	}
	listing.Commit(version)
	for _, p := range c.holding(r.Kind.GroupKind(), q.Namespace) {
		cached, _, _ := p.store.List(q) // an entry that cannot be indexed is not shown, so cannot go back
		for _, e := range cached {
			if live, _ := s.Get(e.Key()); live == nil {
				p.doubt(e.Key())
			}
		}
	}
	return s, q, nil
}

// resolveLive finds r's resource, or else has the kind's arrival wake r's pass.
func (c *Cache) resolveLive(ctx context.Context, r Read) (wire.Resource, error) {
	resource, err := c.Client.Resolve(ctx, r.Kind)
	if err != nil {
		r.tracker().Unreadable(c, r.Kind)
		c.watchIfTracked(r)
	}
	return resource, err
}

// watchIfTracked returns the watch that a live read needs in order to wake its pass later.
func (c *Cache) watchIfTracked(r Read) *kind {
	if r.Tracker == nil {
		return nil
	}
	return c.watch(r.Kind)
}

func isScopeError(err error) bool {
	_, ok := errors.AsType[*ScopeError](err)
	return ok
}
