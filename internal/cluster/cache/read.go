package cache

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// pageSize is how many entries Walk holds at once.
const pageSize = 256

// A Read says how to read.
type Read struct {
	Kind        schema.GroupVersionKind
	Like        runtime.Object // of the Go type to return; may be a nil pointer
	Live        bool           // ask the server
	Subresource string         // implies Live
	Whole       bool           // with Live, ask for JSON, so that an unstructured result has every field
	Tracker     Tracker        // records the read, unless nil
	Self        bool           // the read is of the pass's own object
}

// Get returns one object, or an error for which apierrors.IsNotFound holds.
func (c *Cache) Get(ctx context.Context, r Read, key types.NamespacedName) (runtime.Object, error) {
	if key.Name == "" {
		return nil, fmt.Errorf("reading %s: the key has no name", r.Kind.Kind)
	}
	if r.Live || r.Subresource != "" {
		return c.getLive(ctx, r, key)
	}
	k := c.watch(r.Kind)
	if k == nil {
		return c.getLive(ctx, r, key)
	}
	p, e, err := k.entry(ctx, r, key)
	if err != nil {
		return nil, err
	}
	if e == nil {
		absent := apierrors.NewNotFound(p.Resource.GroupResource(), key.Name)
		if p.Labels != "" || p.Fields != "" {
			absent.ErrStatus.Message += " among those that the selectors in Options.Kinds match"
		}
		return nil, absent
	}
	return p.decode(ctx, e, r.Like, true)
}

// entry finds key in its store, and records the read.
func (k *kind) entry(ctx context.Context, r Read, key types.NamespacedName) (*partition, *store.Entry, error) {
	parts, err := k.readable(ctx, key.Namespace)
	if err != nil {
		r.tracker().Unreadable(k.cache, k.gvk)
		return nil, nil, err
	}
	p := parts[0]
	if key, err = Locate(p.Resource, key); err != nil {
		return nil, nil, err
	}
	if err := p.resolve(ctx, key); err != nil {
		return nil, nil, err
	}
	if r.Self {
		return p, r.tracker().GetSelf(p.store), nil
	}
	return p, r.tracker().Get(p.store, key), nil
}

// Locate checks key against the scope of resource. A cluster-scoped kind ignores the namespace.
func Locate(resource wire.Resource, key types.NamespacedName) (types.NamespacedName, error) {
	if !resource.Namespaced {
		key.Namespace = ""
	} else if key.Namespace == "" {
		return key, fmt.Errorf("%s %q has no namespace, but its kind is namespaced; set one", resource.Kind.Kind, key.Name)
	}
	return key, nil
}

// decode returns e as like's type. A scan passes false for keep, and leaves nothing behind.
func (p *partition) decode(ctx context.Context, e *store.Entry, like runtime.Object, keep bool) (runtime.Object, error) {
	if !p.kind.scope.OnDemand || IsMetadata(like) {
		if keep {
			return p.store.Decode(e, like)
		}
		return p.store.DecodeCold(e, like)
	}
	body, err := p.body(ctx, e, keep)
	if err != nil {
		return nil, err
	}
	return p.kind.cache.decodeNamed(body, p.kind.gvk, e.Key(), like)
}

func (c *Cache) decodeNamed(obj wire.Object, gvk schema.GroupVersionKind, key types.NamespacedName, like runtime.Object) (runtime.Object, error) {
	decoded, err := c.Decode(obj, gvk, like)
	if err != nil {
		return nil, &store.ObjectError{Kind: gvk, Key: key, Err: err}
	}
	return decoded, nil
}

// A Yield receives each object of a list, or an error. An error that names one
// object leaves the rest to come. Returning false ends the list.
type Yield func(runtime.Object, error) bool

// List yields what matches q at one moment, sorted by namespace and name.
func (c *Cache) List(ctx context.Context, r Read, q store.Query, yield Yield) {
	c.each(ctx, r, q, yield, func(s *store.Store, q store.Query, run Tracker, decode decodeFunc) bool {
		var entries []*store.Entry
		var err error
		run.List(s, q, func() (seq uint64) {
			entries, seq, err = s.List(q)
			return seq
		})
		return yieldAll(entries, err, decode, len(entries) <= pageSize, yield)
	})
}

// Walk is List in constant memory. It sees each object as it is when it gets there.
func (c *Cache) Walk(ctx context.Context, r Read, q store.Query, yield Yield) {
	c.each(ctx, r, q, yield, func(s *store.Store, q store.Query, run Tracker, decode decodeFunc) bool {
		var entries []*store.Entry
		var err error
		run.List(s, q, func() (seq uint64) {
			entries, seq, err = s.Page(q, types.NamespacedName{}, pageSize)
			return seq
		})
		for yieldAll(entries, err, decode, false, yield) {
			if len(entries) < pageSize {
				return true
			}
			entries, _, err = s.Page(q, entries[len(entries)-1].Key(), pageSize)
		}
		return false
	})
}

type decodeFunc func(e *store.Entry, keep bool) (runtime.Object, error)

// each calls read for each store that could hold a match of q, until it returns false.
func (c *Cache) each(ctx context.Context, r Read, q store.Query, yield Yield, read func(*store.Store, store.Query, Tracker, decodeFunc) bool) {
	var k *kind
	if !r.Live {
		k = c.watch(r.Kind)
	}
	if k == nil {
		s, q, err := c.listLive(ctx, r, q)
		if err != nil {
			yield(nil, err)
			return
		}
		read(s, q, untracked{}, func(e *store.Entry, _ bool) (runtime.Object, error) { return s.DecodeCold(e, r.Like) })
		return
	}
	parts, q, err := k.partitionsFor(ctx, r, q)
	if err != nil {
		yield(nil, err)
		return
	}
	for _, p := range parts {
		if !read(p.store, q, r.tracker(), func(e *store.Entry, keep bool) (runtime.Object, error) { return p.decode(ctx, e, r.Like, keep) }) {
			return
		}
	}
}

// partitionsFor returns the partitions to list, free of doubts, and q as it applies to the kind.
func (k *kind) partitionsFor(ctx context.Context, r Read, q store.Query) ([]*partition, store.Query, error) {
	parts, err := k.readable(ctx, q.Namespace)
	if err != nil {
		r.tracker().Unreadable(k.cache, k.gvk)
		return nil, q, err
	}
	if !parts[0].Resource.Namespaced {
		q.Namespace = ""
	}
	for _, p := range parts {
		if err := p.resolveAll(ctx, q.Namespace); err != nil {
			return nil, q, err
		}
	}
	return parts, q, nil
}

func yieldAll(entries []*store.Entry, listErr error, decode decodeFunc, keep bool, yield Yield) bool {
	for _, e := range entries {
		obj, err := decode(e, keep)
		if apierrors.IsNotFound(err) { // an on-demand body that has gone since
			continue
		}
		if !yield(obj, err) || err != nil && !isObjectError(err) {
			return false
		}
	}
	return listErr == nil || yield(nil, listErr) && isObjectError(listErr)
}

func isObjectError(err error) bool {
	_, ok := errors.AsType[*store.ObjectError](err)
	return ok
}

// Tracks reports whether a change to key would reach r's pass.
func (c *Cache) Tracks(r Read, key types.NamespacedName) bool {
	if r.Tracker == nil {
		return false
	}
	gk := r.Kind.GroupKind()
	return !r.Live || len(c.holding(gk, key.Namespace)) > 0 && !c.Scope(gk).HasSelector()
}
