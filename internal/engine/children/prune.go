package children

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/intent"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/patch"
)

// Prune asks Finish to delete the children that the pass does not want: in this site, or at home in all.
func (s *Set) Prune() error {
	if err := cmp.Or(s.notes.failure(), s.home.notes.failure()); err != nil {
		return fmt.Errorf("not pruning, because an earlier step of this pass failed: %w", err)
	}
	failures := s.visits.failures()
	s.notes.mu.Lock()
	defer s.notes.mu.Unlock()
	// What failed while the pass was at work on this site may have cut that work short.
	s.notes.pruning = s == s.home || failures == s.notes.failuresBefore
	return nil
}

// Finish is called on the home set with what the user's function returned. Only that shows whether
// the pass named every child that it wants, so this is when those that it did not name are pruned.
func (s *Set) Finish(ctx context.Context, result error) error {
	visited := append(s.visits.all(), s)
	wanted := map[owner.ID]bool{}
	for _, set := range visited {
		for ref := range set.notes.snapshot().wanted {
			wanted[owner.IDOf(ref.Kind, ref.Key).In(set.site.ClusterName())] = true
		}
	}
	var errs []error
	if result == nil || s.Memory.outgrows(wanted) {
		s.Memory.keepOnly(wanted)
	}
	if result == nil {
		errs = append(errs, s.trimRuns(ctx, wanted))
	}
	home := s.notes.snapshot()
	if home.failed || ctx.Err() != nil && result != nil {
		return errors.Join(errs...)
	}
	elsewhere := s.visits.failures() > 0
	prune := func(set *Set) error {
		n := set.notes.snapshot()
		if n.failed || !n.pruning && !home.pruning {
			return nil
		}
		return set.prune(ctx, wanted, passFacts{
			result: result, missed: n.missed || home.missed,
			target: set.site.Target, visited: slices.Contains(visited, set), asked: n.pruning && set != s, elsewhere: elsewhere,
		})
	}
	for _, set := range visited {
		errs = append(errs, prune(set))
	}
	if home.pruning && result == nil {
		left := slices.DeleteFunc(slices.Clone(s.record().Sites), func(site owner.Site) bool { return s.visits.has(site.Target) })
		errs = append(errs, s.eachSite(ctx, left, false, prune))
	}
	return errors.Join(errs...)
}

// prune deletes the set's children that are not among wanted, in any site of their cluster.
func (s *Set) prune(ctx context.Context, wanted map[owner.ID]bool, pass passFacts) error {
	orphaned, err := s.home.orphaned(ctx)
	if err != nil {
		return err
	}
	children, unread := s.list(ctx, pruned)
	errs, sure := []error{unread}, decideCertainty(pass)
	for _, c := range children {
		if kind := c.resource.Kind.GroupKind(); !wanted[owner.IDOf(kind, object.KeyOf(c)).In(s.site.ClusterName())] {
			facts := s.removalFacts(pruned, kind, c)
			facts.certainty, facts.orphaned = sure, orphaned
			errs = append(errs, s.remove(ctx, c, facts))
		}
	}
	if unread == nil && pass.result == nil {
		errs = append(errs, s.shrinkInventory(ctx, children, s.notes.snapshot().wanted))
	}
	return errors.Join(errs...)
}

// removalFacts gathers the facts that a child's own metadata gives.
func (s *Set) removalFacts(why occasion, kind schema.GroupKind, child metav1.Object) removalFacts {
	claim, _ := s.claimFacts(kind, child)
	marker, marked := owner.MarkerOf(kind, child)
	stamps := owner.Stamps(kind, child)
	stamp, stamped := stamps[s.Controller]
	_, hashed := child.GetAnnotations()[owner.HashPrefix+s.Controller]
	f := removalFacts{
		occasion: why, kind: kind, terminating: child.GetDeletionTimestamp() != nil,
		tied:     claim.sameUID || claim.sameName && !claim.referenced,
		made:     stamped && stamp.Operator == s.Operator || !stamped && s == s.home && hashed && (s.HasEntry(child) || marked && !claim.sameUID),
		wanted:   s.notes.wants(s.cluster.Ref(kind.WithVersion(""), object.KeyOf(child))),
		shared:   len(s.Peers(child)) > 0,
		retained: marker.Retain || stamp.Retain,
	}
	for controller, other := range stamps {
		f.shared = f.shared || controller != s.Controller && other.Owner == s.owner.ID()
	}
	for _, ref := range child.GetOwnerReferences() {
		f.coOwned = f.coOwned || ref.UID != s.owner.UID && !intent.SetsReference(stamp.Fields, ref)
	}
	return f
}

// remove carries out what decideRemoval makes of facts.
func (s *Set) remove(ctx context.Context, c child, facts removalFacts) (err error) {
	kind := c.resource.Kind
	decision, why := decideRemoval(facts)
	if current, _ := owner.Of(kind.GroupKind(), c); decision > removalWithheld && current.UID != s.owner.UID {
		if err := s.confirmOwner(ctx); err != nil { // or it could be a successor's
			return err
		}
	}
	switch decision {
	case removalWithheld:
		s.recordUnsent("delete", kind, object.KeyOf(c), explain.Refused, why)
		s.Client.Caller.Logger().Debug("Not deleting a child", "child", object.Describe(kind.Kind, object.KeyOf(c)), "why", why)
	case removalWithdraw:
		err = s.withdraw(ctx, c)
	case removalRelease:
		_, err = s.editMetadata(ctx, kind, c, func(child metav1.Object) error {
			s.owner.Unreference(child)
			owner.Unmark(child)
			s.unstamp(child)
			return nil
		})
	case removalDelete:
		if err = s.releaseRun(ctx, kind, c); err == nil {
			err = s.Client.Delete(ctx, c.PartialObjectMetadata, access.WriteOptions{Call: "Delete", IfUnchanged: true})
		}
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("letting go of %s: %w", object.Describe(kind.Kind, object.KeyOf(c)), err)
	}
	return nil
}

func (s *Set) unstamp(child metav1.Object) {
	delete(child.GetAnnotations(), owner.HashPrefix+s.Controller)
	delete(child.GetAnnotations(), owner.StampPrefix+s.Controller)
	child.SetFinalizers(without(child.GetFinalizers(), s.runFinalizer()))
}

// withdraw removes the fields that only this controller set from a child that another wants too.
func (s *Set) withdraw(ctx context.Context, c child) error {
	kind := c.resource.Kind
	if err := s.releaseRun(ctx, kind, c); err != nil {
		return err
	}
	live, err := s.readAt(ctx, c.resource, c, cache.Read{Live: true, Whole: true})
	if err != nil {
		return err
	}
	nothing := &unstructured.Unstructured{Object: patch.Object{}}
	nothing.SetOwnerReferences(slices.DeleteFunc(live.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID != s.owner.UID }))
	in, err := intent.New(nothing, kind, nil)
	if err != nil {
		return err
	}
	changes := intent.Compare(in, live, s.historyOf(c.resource, c)).Patch(nil)
	metadata := changes["metadata"].(patch.Object)
	annotations, _ := metadata["annotations"].(patch.Object)
	metadata["annotations"] = patch.Object{owner.HashPrefix + s.Controller: nil, owner.StampPrefix + s.Controller: nil}
	maps.Copy(metadata["annotations"].(patch.Object), annotations)
	wr, err := s.Client.Plan(ctx, live, access.WriteOptions{Call: "Patch", FieldManager: s.FieldManager})
	if err != nil {
		return err
	}
	if err = s.Client.SendMergePatch(ctx, wr, changes, c.ResourceVersion); validationCauses(err) != nil { // the child cannot do without them
		_, err = s.editMetadata(ctx, kind, c, func(child metav1.Object) error { s.unstamp(child); return nil })
	}
	return err
}
