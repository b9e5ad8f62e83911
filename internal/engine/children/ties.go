package children

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/intent"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/patch"
)

// claimFacts also returns the owner that the child is tied to or was made for, if any.
func (s *Set) claimFacts(kind schema.GroupKind, child metav1.Object) (f claimFacts, holder owner.ID) {
	current, tied := owner.Of(kind, child)
	f = claimFacts{tied: tied, referenced: metav1.GetControllerOfNoCopy(child) != nil, sameUID: tied && current.UID == s.owner.UID, ownerTerminating: s.Primary.Terminating()}
	if f.referenced && s.owner.Namespace != "" {
		current.Namespace = child.GetNamespace()
	}
	f.sameName = tied && current.ID() == s.owner.ID()
	stamps := owner.Stamps(kind, child)
	for _, stamp := range stamps {
		holder = stamp.Owner
		f.madeForOwner, f.madeForAnother = f.madeForOwner || holder == s.owner.ID(), f.madeForAnother || holder != s.owner.ID()
	}
	if len(stamps) == 0 && child.GetAnnotations()[owner.HashPrefix+s.Controller] != "" { // a hash does not name the owner
		f.madeForOwner = f.sameName || s.SetReference(child)
	}
	if marker, _ := owner.MarkerOf(kind, child); s.site.IsRemote() && f.sameName { // the name may be that of an owner in any cluster
		f.sameName = !f.referenced && (marker.Retain || slices.ContainsFunc(slices.Collect(maps.Values(stamps)), func(stamp owner.Stamp) bool { return stamp.First == s.FirstUID }))
		f.namesake = !f.sameName && !f.referenced
	}
	if tied {
		holder = current.ID()
	}
	return f, holder
}

// claim returns nil if live is the owner's, or may become so. watched says whether a change to live would wake the key.
func (e *ensuring) claim(ctx context.Context, live object.Object, watched bool) error {
	facts, holder := e.claimFacts(e.ref.Kind, live)
	facts.adopt = e.Adopt
	decision := decideClaim(facts)
	holderKind, holderKey := holder.Split()
	if decision == claimAdoptIfGone {
		exists, tracked, err := e.exists(ctx, holderKind, holderKey)
		if err != nil || !exists {
			return err
		}
		decision, watched = claimOwnedByAnother, watched && tracked
	}
	blocked := func(reason, format string, args ...any) error {
		return &outcome.Declared{State: outcome.Blocked, Reason: reason, Err: fmt.Errorf(format, args...), Unwatched: !watched}
	}
	switch stamp := owner.Stamps(e.ref.Kind, live)[e.Controller]; {
	case decision == claimOwnedByAnother && facts.namesake:
		return blocked("OwnedByAnother", "it belongs to another %s, which has gone or is in another cluster; remove it, or have the controller adopt it", e.owner)
	case decision == claimOwnedByAnother:
		if facts.referenced {
			holderKey.Namespace = "" // which is the child's own, or none
		}
		return blocked("OwnedByAnother", "it belongs to %s; remove it, or have the two use different names", object.Describe(holderKind.Kind, holderKey))
	case decision == claimNotOwned:
		return blocked("NotOwned", "it exists, and was not made for %s; rename or remove it, or have the controller adopt it", e.owner)
	case stamp.Operator != "" && stamp.Operator != e.Operator && !e.Adopt: // the two would overwrite each other's stamp
		return blocked("OwnedByAnother", "a controller that is also named %q ensures it, in %s; give one of them another Name", e.Controller, stamp.Operator)
	}
	return nil
}

// exists asks the server for an object of kind at key. tracked says that its deletion would wake the key.
func (s *Set) exists(ctx context.Context, kind schema.GroupKind, key object.Key) (exists, tracked bool, err error) {
	read := cache.Read{Kind: s.Primary.Kind, Like: &metav1.PartialObjectMetadata{}, Live: true, Tracker: s.Run}
	if kind != read.Kind.GroupKind() {
		var resource wire.Resource
		resource, err = s.home.cluster.Wire.ResolveAny(ctx, kind)
		read.Kind = resource.Kind
	}
	if err == nil {
		_, err = s.home.cluster.Cache.Get(ctx, read, key)
	}
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return false, false, nil
	}
	return err == nil, s.home.cluster.Cache.Tracks(read, key), err
}

// retained reports whether any controller wants the child kept. retain says whether this one does.
func (s *Set) retained(stamps map[string]owner.Stamp, retain bool) bool {
	for controller, stamp := range stamps {
		retain = retain || controller != s.Controller && stamp.Retain && stamp.Owner == s.owner.ID()
	}
	return retain
}

// tie gives child a reference to the owner, or a marker where a reference cannot reach or must not be.
func (s *Set) tie(kind schema.GroupKind, child metav1.Object, retain bool) error {
	if !retain && !s.isFar(child.GetNamespace()) {
		return s.owner.Reference(child)
	}
	s.owner.Unreference(child)
	return s.owner.Mark(kind, child, retain)
}

func (s *Set) isTied(kind schema.GroupKind, child metav1.Object, retain bool) bool {
	marker, marked := owner.MarkerOf(kind, child)
	if ref := metav1.GetControllerOfNoCopy(child); !retain && !s.isFar(child.GetNamespace()) {
		return ref != nil && ref.UID == s.owner.UID && !marked
	}
	return marker.UID == s.owner.UID && marker.Retain == retain && !owner.Refers(child, s.owner.UID)
}

// mendTie replaces whatever ties child to the owner, or to an earlier one of its name.
func (s *Set) mendTie(kind schema.GroupKind, child metav1.Object, retain bool) error {
	if s.isTied(kind, child, retain) {
		return nil
	}
	if _, marked := owner.MarkerOf(kind, child); marked {
		owner.Unmark(child)
	}
	if ref := metav1.GetControllerOfNoCopy(child); ref != nil {
		owner.Owner{UID: ref.UID}.Unreference(child)
	}
	return s.tie(kind, child, retain)
}

// retie mends the tie of a child that is the owner's, apart from any other change, which the
// server might refuse. A child that the cache's selector hides also gets its labels back.
// It reports whether it stored anything, which it does at most once in a call.
func (e *ensuring) retie(ctx context.Context, live object.Object, hidden bool) (bool, error) {
	retain := e.retained(owner.Stamps(e.ref.Kind, live), e.Retain)
	if e.retied || e.Client.DryRun || !hidden && e.isTied(e.ref.Kind, live, retain) {
		return false, nil
	}
	facts, _ := e.claimFacts(e.ref.Kind, live)
	decision := decideClaim(facts)
	if decision == claimReclaim {
		if err := e.confirmOwner(ctx); err != nil {
			return false, err
		}
	}
	wrote, err := e.editMetadata(ctx, e.kind, live, func(child metav1.Object) error {
		if labels := e.intent.GetLabels(); hidden && len(labels) > 0 && (e.outdated || decision <= claimReclaim) {
			all := map[string]string{}
			maps.Copy(all, child.GetLabels())
			maps.Copy(all, labels)
			child.SetLabels(all)
		}
		if decision > claimReclaim { // an adoption is all or nothing, and so is left to the apply
			return nil
		}
		return e.mendTie(e.ref.Kind, child, retain)
	})
	e.retied, e.wrote = wrote, e.wrote || wrote
	return wrote, refusal(err)
}

// editMetadata patches what change alters in the metadata of child, unless that has changed since it was read.
func (s *Set) editMetadata(ctx context.Context, kind schema.GroupVersionKind, child metav1.Object, change func(metav1.Object) error) (wrote bool, err error) {
	before := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: child.GetNamespace(), Name: child.GetName(),
		Labels: child.GetLabels(), Annotations: child.GetAnnotations(), OwnerReferences: child.GetOwnerReferences(), Finalizers: child.GetFinalizers(),
	}}
	before.SetGroupVersionKind(kind)
	after := before.DeepCopy()
	if err := change(after); err != nil {
		return false, err
	}
	from, _ := patch.Content(before) // metadata always encodes
	to, _ := patch.Content(after)
	changes := patch.Diff(from, to)
	if changes == nil {
		return false, nil
	}
	wr, err := s.Client.Plan(ctx, after, access.WriteOptions{Call: "Patch", FieldManager: s.FieldManager})
	if err == nil {
		err = s.Client.SendMergePatch(ctx, wr, changes, child.GetResourceVersion())
	}
	if err == nil && !wr.DryRun {
		child.SetResourceVersion(after.ResourceVersion)
		child.SetFinalizers(after.Finalizers)
	}
	return err == nil, err
}

func (s *Set) historyOf(resource wire.Resource, child metav1.Object) intent.History {
	h := intent.History{Manager: s.Manager, Entries: child.GetManagedFields(), Stamps: owner.Stamps(resource.Kind.GroupKind(), child), HasStatus: resource.HasStatus}
	// What was set for another owner, before an adoption, is somebody else's addition.
	maps.DeleteFunc(h.Stamps, func(_ string, stamp owner.Stamp) bool { return stamp.Owner != s.owner.ID() })
	if resource.HasScale {
		h.Replicas = "spec.replicas"
	}
	return h
}

// readAt reads child again as unstructured. It is a conflict if that version has passed.
func (s *Set) readAt(ctx context.Context, resource wire.Resource, child metav1.Object, read cache.Read) (*unstructured.Unstructured, error) {
	read.Kind, read.Like = resource.Kind, &unstructured.Unstructured{}
	obj, err := s.cluster.Cache.Get(ctx, read, object.KeyOf(child))
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	if u, ok := obj.(*unstructured.Unstructured); ok && u.GetResourceVersion() == child.GetResourceVersion() {
		s.Client.Caller.Secrets().Add(u)
		return u, nil
	}
	return nil, access.Stale(resource, object.KeyOf(child), "it has changed since it was read")
}

func annotate(obj metav1.Object, key, value string) {
	annotations := map[string]string{}
	maps.Copy(annotations, obj.GetAnnotations())
	annotations[key] = value
	obj.SetAnnotations(annotations)
}

func without(list []string, item string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(other string) bool { return other == item })
}
