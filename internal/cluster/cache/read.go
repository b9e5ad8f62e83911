package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
	Whole       bool           // ask for JSON if need be, so that an unstructured result has every field
	Tracker     Tracker        // records the read, unless nil
	Self        bool           // the read is of the pass's own object
	View        *View          // what the pass depends on, if not on everything
	// Omit, if set, leaves the objects for which it returns true out of a List, undecoded.
	Omit func(types.NamespacedName) bool

	transient bool // it leaves no bodies behind
}

func (r Read) live() bool { return r.Live || r.Subresource != "" }

// Get returns one object, or an error for which apierrors.IsNotFound holds.
func (c *Cache) Get(ctx context.Context, r Read, key types.NamespacedName) (runtime.Object, error) {
	if key.Name == "" {
		return nil, fmt.Errorf("reading %s: the key has no name", r.Kind.Kind)
	}
	l := c.begin(r, Dependency{Key: key, Metadata: IsMetadata(r.Like) && r.Subresource == ""})
	defer l.end()
	if l == nil || r.live() {
		return c.getLive(ctx, r, key, l)
	}
	p, e, err := l.entry(ctx)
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
	return p.decode(ctx, e, r, true)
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

// decode returns e as r.Like's type. A scan passes false for hot, and leaves the hot set as it is.
func (p *partition) decode(ctx context.Context, e *store.Entry, r Read, hot bool) (runtime.Object, error) {
	if !p.needsBody(e, r) {
		if hot {
			return p.store.Decode(e, r.Like)
		}
		return p.store.DecodeCold(e, r.Like)
	}
	body, err := p.body(ctx, e, r)
	if err != nil {
		return nil, err
	}
	return p.kind.cache.decodeNamed(body, p.kind.gvk, e.Key(), r.Like)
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

// List yields what matches q, sorted by namespace and name. It reads each store at one moment.
// If some of the cached namespaces cannot be read, it yields the rest and then an error.
func (c *Cache) List(ctx context.Context, r Read, q store.Query, yield Yield) {
	c.each(ctx, r, q, yield, func(s *store.Store, q store.Query, decode decodeFunc) bool {
		entries, _, err := s.List(q)
		if r.Omit != nil {
			entries = slices.DeleteFunc(entries, func(e *store.Entry) bool { return r.Omit(e.Key()) })
		}
		if len(entries) >= aheadBatch && !r.Whole && !c.Scope(r.Kind.GroupKind()).OnDemand { // or it may have to fetch
			decode = decodeAhead(entries, decode)
		}
		return yieldAll(entries, err, decode, true, yield)
	})
}

// Walk is List in constant memory. It sees each object as it is when it gets there.
// Only a tracked walk keeps the bodies that it fetches, since it runs again when one changes.
func (c *Cache) Walk(ctx context.Context, r Read, q store.Query, yield Yield) {
	r.transient = r.Tracker == nil
	c.each(ctx, r, q, yield, func(s *store.Store, q store.Query, decode decodeFunc) bool {
		for after := (types.NamespacedName{}); ; {
			entries, _, err := s.Page(q, after, pageSize)
			onlyPage := after.Name == "" && len(entries) < pageSize
			if more := yieldAll(entries, err, decode, onlyPage, yield); !more || len(entries) < pageSize {
				return more
			}
			after = entries[len(entries)-1].Key()
		}
	})
}

type decodeFunc func(e *store.Entry, hot bool) (runtime.Object, error)

// each calls read for each store that could hold a match of q, until it returns false.
func (c *Cache) each(ctx context.Context, r Read, q store.Query, yield Yield, read func(*store.Store, store.Query, decodeFunc) bool) {
	plan := c.planFields(r.Kind, q.Fields)
	q.Fields, r.Live = plan.stored, r.Live || plan.partial
	l := c.begin(r, Dependency{Query: &q, Metadata: IsMetadata(r.Like) && !plan.partial}) // only the server knows if a status is selected by
	defer l.end()
	if l == nil || r.live() {
		s, q, err := c.listLive(ctx, r, q, plan, l)
		if err != nil {
			yield(nil, err)
			return
		}
		read(s, q, func(e *store.Entry, _ bool) (runtime.Object, error) { return s.DecodeCold(e, r.Like) })
		return
	}
	parts, err := l.partitions(ctx)
	if err != nil {
		parts = l.readableRest(ctx, err)
	}
	if len(parts) > 0 {
		if refusal := parts[0].checkFields(ctx, plan); refusal != nil {
			yield(nil, errors.Join(refusal, err))
			return
		}
		c.indexFields(r.Kind, plan) // only now, since an index is the record that the server accepted its field
	}
	for _, p := range parts {
		if !read(p.store, *l.Query, func(e *store.Entry, hot bool) (runtime.Object, error) { return p.decode(ctx, e, r, hot) }) {
			return
		}
	}
	if err != nil {
		yield(nil, err)
	}
}

// readableRest returns the partitions that a list can read although another has failed it with err.
func (l *lookup) readableRest(ctx context.Context, err error) []*partition {
	if _, ok := errors.AsType[*UnreadableError](err); !ok || ctx.Err() != nil {
		return nil
	}
	k := l.hold.kind
	return slices.DeleteFunc(slices.Clone(k.covering(l.Namespace())), func(p *partition) bool {
		return k.await(ctx, &p.health) != nil || p.awaitCatchUp(ctx) != nil || p.resolveAll(ctx, l.Namespace()) != nil
	})
}

func yieldAll(entries []*store.Entry, listErr error, decode decodeFunc, hot bool, yield Yield) bool {
	for _, e := range entries {
		obj, err := decode(e, hot)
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
	if k := c.existing(r.Kind); k != nil && k.unlistable() {
		return false
	}
	return !r.live() || len(c.holding(gk, key.Namespace)) > 0 && !c.Scope(gk).HasSelector()
}
