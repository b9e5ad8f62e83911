package settle

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cache"
	"github.com/settle-k8s/settle/internal/owner"
	"github.com/settle-k8s/settle/internal/store"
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
	return p.eachChild(ctx, func(kind schema.GroupKind, child Object, _ bool) error {
		if !p.runner.applier.Applied(child) || p.isSpared(objectID{kind, KeyOf(child)}) {
			return nil
		}
		return p.Delete(ctx, child, IfUnchanged())
	})
}

// collectMarked does for children with a marker what the garbage collector does for the rest.
func (p *Pass) collectMarked(ctx context.Context) error {
	return p.eachChild(ctx, func(_ schema.GroupKind, child Object, marked bool) error {
		if !marked {
			return nil
		}
		return p.Delete(ctx, child, IfUnchanged())
	})
}

// orphanMarked is collectMarked for an owner that is deleted with orphan propagation.
func (p *Pass) orphanMarked(ctx context.Context) error {
	return p.eachChild(ctx, func(_ schema.GroupKind, child Object, marked bool) error {
		if !marked {
			return nil
		}
		return p.Edit(ctx, child, func() error {
			delete(child.GetLabels(), owner.Label)
			delete(child.GetAnnotations(), owner.Annotation)
			return nil
		})
	})
}

// eachChild calls visit with the metadata of each living child that the pass's
// object controls and does not retain.
func (p *Pass) eachChild(ctx context.Context, visit func(kind schema.GroupKind, child Object, marked bool) error) error {
	var errs []error
	uid := p.subject.owner.UID
	for _, kind := range p.runner.owns {
		read := cache.Read{Kind: kind, Like: &metav1.PartialObjectMetadata{}}
		p.m.cache.List(ctx, read, store.Query{Owner: uid}, func(obj runtime.Object, err error) bool {
			if err != nil {
				p.run.Unreadable(kind)
				if !meta.IsNoMatchError(err) { // a kind that is not installed has no objects
					errs = append(errs, err)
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
				errs = append(errs, fmt.Errorf("letting go of %s: %w", owner.Describe(kind.Kind, KeyOf(child)), err))
			}
			return true
		})
	}
	return errors.Join(errs...)
}
