package settle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/owner"
)

// Prune deletes the children that this controller once ensured for this object,
// and that this pass has neither tried to ensure nor fetched with [Get]. Call it
// last. It spares retained children, and those made with Create.
//
// It refuses after a read that failed other than with NotFound, since the pass
// may then have left out a child that is still wanted.
func (p *Pass) Prune(ctx context.Context) error {
	if _, err := p.subjectFor("Prune"); err != nil {
		return err
	}
	if err := p.lastFailedRead(); err != nil {
		return fmt.Errorf("not pruning, because an earlier step of this pass failed: %w", err)
	}
	prune := func(kind schema.GroupKind, child Object, _ bool) error {
		if !p.runner.applier.Applied(child) || p.isSpared(objectID{kind, KeyOf(child)}) {
			return nil
		}
		return p.Delete(ctx, child, IfUnchanged())
	}
	unread, failed := p.visitChildren(ctx, metav1.NamespaceAll, prune)
	// One forbidden namespace must not block the owners in all others. Its return wakes the key.
	if own := p.subject.owner.Namespace; own != "" && failed == nil && apierrors.IsForbidden(unread) {
		unread, failed = p.visitChildren(ctx, own, prune)
	}
	return errors.Join(unread, failed)
}

// collectMarked does for children with a marker what the garbage collector does for the rest.
func (p *Pass) collectMarked(ctx context.Context) error {
	return p.eachMarked(ctx, func(child Object) error { return p.Delete(ctx, child, IfUnchanged()) })
}

// orphanMarked takes the marker off the children of an owner that is deleted with orphan propagation.
func (p *Pass) orphanMarked(ctx context.Context) error {
	s, r := p.subject, p.runner
	if !s.terminating() || !slices.Contains(s.read.GetFinalizers(), metav1.FinalizerOrphanDependents) && !r.isOrphaning(p.key, s.owner.UID) {
		return nil
	}
	r.setOrphaning(p.key, s.owner.UID)
	err := p.eachMarked(ctx, func(child Object) error {
		return p.Edit(ctx, child, func() error {
			delete(child.GetLabels(), owner.Label)
			delete(child.GetAnnotations(), owner.Annotation)
			return nil
		})
	})
	if err == nil {
		r.setOrphaning(p.key, "")
	}
	return err
}

func (p *Pass) eachMarked(ctx context.Context, visit func(child Object) error) error {
	return errors.Join(p.visitChildren(ctx, metav1.NamespaceAll, func(_ schema.GroupKind, child Object, marked bool) error {
		if !marked {
			return nil
		}
		return visit(child)
	}))
}

// visitChildren calls visit with the metadata of each living child that the pass's
// object controls and does not retain. It returns the errors of lists, and those of visit.
func (p *Pass) visitChildren(ctx context.Context, namespace string, visit func(kind schema.GroupKind, child Object, marked bool) error) (unread, failed error) {
	uid := p.subject.owner.UID
	for _, kind := range p.runner.owns {
		read := cache.Read{Kind: kind, Like: &metav1.PartialObjectMetadata{}}
		p.m.cache.List(ctx, read, store.Query{Namespace: namespace, Owner: uid}, func(obj runtime.Object, err error) bool {
			if err != nil {
				p.run.Unreadable(p.m.cache, kind)
				if !meta.IsNoMatchError(err) { // a kind that is not installed has no objects
					unread = errors.Join(unread, err)
				}
				return true
			}
			child, gk := obj.(Object), kind.GroupKind()
			controller, _ := owner.Of(gk, child)
			marker, marked := owner.MarkerOf(gk, child)
			if controller.UID != uid || marker.Retain || child.GetDeletionTimestamp() != nil {
				return true
			}
			if err := visit(gk, child, marked); err != nil && !apierrors.IsNotFound(err) {
				failed = errors.Join(failed, fmt.Errorf("letting go of %s: %w", owner.Describe(kind.Kind, KeyOf(child)), err))
			}
			return true
		})
	}
	return unread, failed
}
