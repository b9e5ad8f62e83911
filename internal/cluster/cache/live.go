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
// later cached read does not go back in time. l may be nil.
func (c *Cache) getLive(ctx context.Context, r Read, key types.NamespacedName, l *lookup) (runtime.Object, error) {
	if err := l.track(ctx); err != nil {
		return nil, err
	}
	resource, err := c.Client.Resolve(ctx, r.Kind)
	if err != nil {
		return nil, err
	}
	if key, err = Locate(resource, key); err != nil {
		return nil, err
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
	if err := c.learn(r.Kind, obj, learnOptions{}); err != nil {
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
	if subresource == "" && isUnknownPath(err) {
		err = c.unserved(resource.Kind, err)
	}
	return reply.Object, err
}

// unserved keeps a 404 for the resource itself from reading as a missing object.
func (c *Cache) unserved(gvk schema.GroupVersionKind, err error) error {
	if !apierrors.IsNotFound(err) {
		return err
	}
	c.Client.Forget(gvk)
	return wire.NoSuchKind(gvk)
}

// listLive lists into a store of its own, so that live and cached lists mean the same. l may be nil.
func (c *Cache) listLive(ctx context.Context, r Read, q store.Query, plan fieldPlan, l *lookup) (*store.Store, store.Query, error) {
	if err := l.track(ctx); err != nil {
		return nil, q, err
	}
	resource, err := c.Client.Resolve(ctx, r.Kind)
	if err != nil {
		return nil, q, err
	}
	if !resource.Namespaced {
		q.Namespace = ""
	}
	selection := wire.Selection{Resource: resource, Fields: plan.selector(), Format: c.formatOrJSON(r.Kind, r.Whole)}
	if q.Labels != nil {
		selection.Labels = q.Labels.String()
	}
	// Like a cached list, one that names no namespace keeps to the kind's scope.
	namespaces := []string{q.Namespace}
	if q.Namespace == "" {
		if namespaces, err = c.namespacesToList(ctx, resource); err != nil {
			return nil, q, err
		}
	}
	c.mu.Lock()
	s := c.newStoreLocked(r.Kind, store.Config{})
	c.mu.Unlock()
	listing, version := s.BeginList(), ""
	for _, selection.Namespace = range namespaces {
		version, err = c.Client.List(ctx, selection, func(obj wire.Object) error {
			return errors.Join(listing.Put(obj), c.learn(r.Kind, obj, learnOptions{}))
		})
		if err != nil {
			return nil, q, c.unserved(r.Kind, unselectable(r.Kind, selection.Fields, err))
		}
	}
	listing.Commit(version)
	if l != nil {
		c.indexFields(r.Kind, plan)
	}
	if !plan.partial {
		c.doubtUnlisted(r.Kind.GroupKind(), q, s)
	}
	q.Fields = plan.indexed // the server has judged the others
	return s, q, nil
}

// doubtUnlisted keeps a cached read from showing what the server has just left out of listed.
func (c *Cache) doubtUnlisted(gk schema.GroupKind, q store.Query, listed *store.Store) {
	for _, p := range c.holding(gk, q.Namespace) {
		cached, _, _ := p.store.List(q) // what an index fails on is left out of cached lists too
		for _, e := range cached {
			if live, _ := listed.Get(e.Key()); live == nil {
				p.doubt(e.Key())
			}
		}
	}
}
