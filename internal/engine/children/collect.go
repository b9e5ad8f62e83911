package children

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/engine/owner"
)

// Collect does for the children with a marker what the garbage collector does for
// the rest: it deletes them with their owner, or orphans them. Call it last.
func (s *Set) Collect(ctx context.Context) error {
	orphaned, err := s.orphaned(ctx)
	if err != nil {
		return err
	}
	if err := s.collectEverywhere(ctx, orphaned); err != nil {
		return err
	}
	return s.deleteWitness(ctx)
}

// OrphanEarly orphans the children at once if the owner has the orphan finalizer, which
// the garbage collector soon removes. Without a witness, nothing else would outlast a restart.
func (s *Set) OrphanEarly(ctx context.Context) error {
	if !s.sawOrphanFinalizer() {
		return nil
	}
	return s.collect(ctx, true)
}

func (s *Set) collectEverywhere(ctx context.Context, orphaned bool) error {
	sites := slices.DeleteFunc(slices.Clone(s.record().Sites), func(site owner.Site) bool { return !s.needsCleanup(site) })
	return errors.Join(s.collect(ctx, orphaned), s.eachSite(ctx, sites, orphaned, func(set *Set) error { return set.collect(ctx, orphaned) }))
}

// needsCleanup reports whether the garbage collector would leave something of the site's behind.
func (s *Set) needsCleanup(site owner.Site) bool {
	return site.IsRemote() || slices.ContainsFunc(site.Inventory, func(place owner.Place) bool {
		return place.Once || slices.ContainsFunc(place.Namespaces, s.home.isFar)
	})
}

func (s *Set) collect(ctx context.Context, orphaned bool) error {
	children, unread := s.list(ctx, collected)
	errs := []error{unread}
	// A controller that is still at work holds a finalizer. Without any, another's stamp is a leftover.
	othersAtWork := slices.ContainsFunc(s.Primary.Read.GetFinalizers(), func(f string) bool {
		return f != s.Names.Finalizer && f != metav1.FinalizerOrphanDependents && f != metav1.FinalizerDeleteDependents
	})
	for _, c := range children {
		kind := c.resource.Kind
		facts := s.removalFacts(collected, kind.GroupKind(), c)
		// The last controller to let go takes a child whose stamp has been removed.
		facts.made = facts.made || !facts.shared && !othersAtWork
		facts.orphaned, facts.shared = orphaned, facts.shared && othersAtWork
		_, marked := owner.MarkerOf(kind.GroupKind(), c)
		err := s.releaseRun(ctx, kind, c)
		switch {
		case err != nil || !marked:
		case orphaned && facts.tied && !facts.retained:
			_, err = s.editMetadata(ctx, kind, c, func(child metav1.Object) error { owner.Unmark(child); return nil })
		default:
			err = s.remove(ctx, c, facts)
		}
		if !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// Release leaves the children to an owner that the controller no longer manages. It
// reports whether some are beyond the garbage collector, so that the finalizer must stay.
func (s *Set) Release(ctx context.Context) (keep bool, err error) {
	children, err := s.list(ctx, collected)
	if err != nil {
		return false, err
	}
	for _, c := range children {
		kind := c.resource.Kind
		if err := s.releaseRun(ctx, kind, c); err != nil {
			return false, err
		}
		if facts := s.removalFacts(collected, kind.GroupKind(), c); facts.tied && facts.made && !facts.retained && s.isFar(c.Namespace) {
			if keep, err = true, s.hold(ctx, kind, c.Namespace, false, false); err != nil {
				return false, err
			}
		}
	}
	if keep || slices.ContainsFunc(s.record().Sites, s.needsCleanup) {
		return true, nil
	}
	return false, s.deleteWitness(ctx)
}
