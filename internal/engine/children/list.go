package children

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/settle-k8s/settle/internal/cluster"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/owner"
)

// A child is an object that may be the owner's. Its own metadata says whether it is.
type child struct {
	*metav1.PartialObjectMetadata
	resource wire.Resource
}

// A listing gathers an owner's children.
type listing struct {
	*Set
	occasion occasion
	record   owner.Record
	children []child
	listed   map[cluster.Ref]bool
	occupied map[spot]bool // where a child was found
}

// A spot is a kind in a namespace, or with "" in any.
type spot struct {
	kind      schema.GroupKind
	namespace string
}

// list returns the children of the kinds in Owns and in the inventory. For pruning, it leaves
// out those that the pass wants. Beside them it returns an error for each place that cannot be
// read and may hold one that matters.
func (s *Set) list(ctx context.Context, why occasion) ([]child, error) {
	l := &listing{Set: s, occasion: why, record: s.record(), listed: map[cluster.Ref]bool{}, occupied: map[spot]bool{}}
	if s != s.home {
		return l.inSite(ctx)
	}
	kinds := slices.Clone(s.Owns)
	for _, place := range l.record.Inventory {
		kind := place.GroupVersionKind()
		if !slices.ContainsFunc(kinds, func(other schema.GroupVersionKind) bool { return other.GroupKind() == kind.GroupKind() }) {
			kinds = append(kinds, kind)
		}
	}
	var errs []error
	for _, kind := range kinds {
		errs = append(errs, l.addKind(ctx, kind))
	}
	if why == collected { // a restore or orphaning may have cut their ties
		for _, u := range s.unreferenced.of(s.owner.ID()) {
			c, err := s.readUnreferenced(ctx, u)
			if errs = append(errs, err); c != nil {
				l.add(*c)
			}
		}
	}
	return l.children, errors.Join(errs...)
}

// inSite lists each place in a site's inventory by itself, as the site's rights may reach no further.
// The reads are tracked, so that their watches stay for the next pass.
func (l *listing) inSite(ctx context.Context) ([]child, error) {
	query := store.Query{Owner: l.owner.UID}
	if marked, _ := labels.NewRequirement(owner.Label, selection.Exists, nil); l.FirstUID != l.owner.UID { // a marker may be from before a restore
		query = store.Query{Labels: labels.NewSelector().Add(*marked)}
	}
	var errs []error
	for _, place := range l.record.InventoryOf(l.site) {
		resource, err := l.cluster.Wire.Resolve(ctx, place.GroupVersionKind())
		if meta.IsNoMatchError(err) { // another version may still be served
			resource, err = l.cluster.Wire.ResolveAny(ctx, place.GroupVersionKind().GroupKind())
		}
		if err != nil {
			if !meta.IsNoMatchError(err) {
				errs = append(errs, err)
			}
			continue
		}
		for _, query.Namespace = range place.Namespaces {
			read := cache.Read{Tracker: l.Run}
			errs = append(errs, l.addList(ctx, resource, read, query))
			if query.Owner == "" && !l.isFar(query.Namespace) {
				errs = append(errs, l.addList(ctx, resource, read, store.Query{Namespace: query.Namespace, Owner: l.owner.UID}))
			}
		}
	}
	l.children = slices.DeleteFunc(l.children, func(c child) bool { return !l.removalFacts(l.occasion, c.resource.Kind.GroupKind(), c).tied })
	return l.children, errors.Join(errs...)
}

// add leaves out a child that was ensured in another site, whose rights are the only ones to apply to it.
func (l *listing) add(c child) {
	if stamp, stamped := owner.Stamps(c.resource.Kind.GroupKind(), c)[l.Controller]; stamped && stamp.Site != l.siteID {
		return
	}
	if ref := l.cluster.Ref(c.resource.Kind, object.KeyOf(c)); !l.listed[ref] {
		l.listed[ref], l.children = true, append(l.children, c)
		l.occupy(ref)
	}
}

func (l *listing) occupy(ref cluster.Ref) {
	if len(l.record.Inventory) > 0 { // nothing else asks
		l.occupied[spot{ref.Kind, ref.Key.Namespace}], l.occupied[spot{ref.Kind, ""}] = true, true
	}
}

func (l *listing) addKind(ctx context.Context, kind schema.GroupVersionKind) error {
	place := l.record.Inventory.Place(kind.GroupKind())
	// An owner with a finalizer and no record has never listed its places.
	unlisted := l.occasion == collected && l.record.UID == ""
	resource, err := l.cluster.Wire.Resolve(ctx, kind)
	if err != nil && l.MayOwn(kind) {
		l.Run.Unreadable(l.cluster.Cache, kind)
	}
	if meta.IsNoMatchError(err) && len(place.Namespaces) > 0 { // another version may still be served
		resource, err = l.cluster.Wire.ResolveAny(ctx, kind.GroupKind())
	}
	switch {
	case meta.IsNoMatchError(err): // a kind that is not installed has no objects
		return nil
	case err != nil && (l.occasion == pruned || unlisted || len(place.Namespaces) > 0):
		return err
	case err != nil:
		return nil
	}

	var errs []error
	if l.MayOwn(resource.Kind) {
		for _, namespace := range l.cachedNamespaces(resource, place) {
			err := l.addList(ctx, resource, cache.Read{}, store.Query{Namespace: namespace, Owner: l.owner.UID})
			if err == nil {
				continue
			}
			l.Run.Unreadable(l.cluster.Cache, resource.Kind)
			// Where the operator has no rights and has noted no child, it has made none.
			known := place.Has(namespace) || namespace == "" && len(place.Namespaces) > 0
			if known || unlisted || l.occasion == pruned && !apierrors.IsForbidden(err) {
				errs = append(errs, err)
			}
		}
	}
	for _, namespace := range place.Namespaces {
		if namespace == owner.AnyNamespace {
			namespace = ""
		}
		if l.occasion == pruned && l.hasLeft(kind.GroupKind(), namespace) {
			continue
		}
		found := l.occupied[spot{resource.Kind.GroupKind(), namespace}]
		if len(errs) == 0 && !l.isCached(resource, namespace) && (l.occasion == collected || !found) {
			errs = append(errs, l.addList(ctx, resource, cache.Read{Live: true}, l.liveQuery(namespace)))
		}
	}
	return errors.Join(errs...)
}

// cachedNamespaces returns those to list in the cache, each by itself so that one that is forbidden hides no other.
func (l *listing) cachedNamespaces(resource wire.Resource, place owner.Place) []string {
	cached := l.cluster.Cache.Scope(resource.Kind.GroupKind()).Namespaces
	switch {
	case !resource.Namespaced || len(cached) == 0:
		return []string{""}
	case l.occasion == collected, l.owner.Namespace == "", place.Has(owner.AnyNamespace):
		return cached
	}
	return slices.DeleteFunc(append(slices.Clone(place.Namespaces), l.owner.Namespace), func(namespace string) bool {
		_, ok := slices.BinarySearch(cached, namespace)
		return !ok
	})
}

// hasLeft reports whether the namespace selector leaves out a namespace. Nothing there is pruned.
func (s *Set) hasLeft(kind schema.GroupKind, namespace string) bool {
	scope := s.cluster.Cache.Scope(kind)
	return scope.Selected && namespace != "" && !scope.Includes(namespace)
}

// isCached reports whether the cache has shown every child of the kind in namespace, or in all that it has for "".
func (l *listing) isCached(resource wire.Resource, namespace string) bool {
	scope := l.cluster.Cache.Scope(resource.Kind.GroupKind())
	return l.MayOwn(resource.Kind) && !scope.HasSelector() && (namespace == "" || scope.Includes(namespace))
}

// liveQuery lets the server select children that have a marker, from before a restore too.
func (l *listing) liveQuery(namespace string) store.Query {
	marked, err := labels.NewRequirement(owner.Label, selection.In, slices.Compact([]string{string(l.owner.UID), string(l.FirstUID)}))
	if !l.isFar(namespace) || err != nil {
		return store.Query{Namespace: namespace, Owner: l.owner.UID}
	}
	return store.Query{Namespace: namespace, Labels: labels.NewSelector().Add(*marked)}
}

func (l *listing) addList(ctx context.Context, resource wire.Resource, read cache.Read, q store.Query) (failure error) {
	read.Kind, read.Like = resource.Kind, &metav1.PartialObjectMetadata{}
	if l.occasion == pruned {
		read.Omit = func(key object.Key) bool {
			ref := l.cluster.Ref(resource.Kind, key)
			wanted := l.notes.wants(ref)
			if wanted {
				l.occupy(ref)
			}
			return wanted
		}
	}
	l.cluster.Cache.List(ctx, read, q, func(obj runtime.Object, err error) bool {
		if err == nil {
			l.add(child{obj.(*metav1.PartialObjectMetadata), resource})
		} else if !meta.IsNoMatchError(err) {
			failure = errors.Join(failure, err)
		}
		return true
	})
	return failure
}
