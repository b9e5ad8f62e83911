package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/pass"
)

// A stray is an object that has the controller's finalizer and has left the cache's selectors.
// It is read live, and treated as one that Manages declines.
//
// Several instances of an operator may divide a kind by selectors, and share one finalizer. So the
// record says under which selectors the finalizer is held, and each instance lets go only of its own.

// strayRecheck is how often a stray that keeps its finalizer is read, since no watch reports on it.
const strayRecheck = 30 * time.Second

// MayHaveStrays reports whether objects is a cache that the controller's finalizer could be outside of.
func (l *Lifecycle) MayHaveStrays(objects *cache.Cache) bool {
	return (l.Finalize != nil || l.Parent.HasChildren()) && objects.Scope(l.Kind.GroupKind()).HasSelector()
}

// ForgetStray is for a key that another replica runs. FindStrays brings it back.
func (l *Lifecycle) ForgetStray(key object.Key) { l.suspects.Delete(key) }

// FindStrays wakes the keys of objects that left the selectors while this replica was not in charge.
func (l *Lifecycle) FindStrays(ctx context.Context, objects *cache.Cache, log *slog.Logger) error {
	like := &metav1.PartialObjectMetadata{}
	selector := objects.Scope(l.Kind.GroupKind()).Selector()
	ours := map[object.Key]bool{}
	errs := []error{objects.ListUnselected(ctx, l.Kind, func(obj *metav1.PartialObjectMetadata) {
		if held, under := l.heldUnder(obj); held && (under == selector || obj.DeletionTimestamp != nil) {
			ours[object.KeyOf(obj)] = under == selector
		}
	})}
	for key, isOurs := range ours {
		switch _, err := objects.Get(ctx, cache.Read{Kind: l.Kind, Like: like}, key); {
		case !apierrors.IsNotFound(err):
			errs = append(errs, err)
		case isOurs:
			l.suspects.LoadOrStore(key, false)
			l.Wake(key)
		default:
			log.WarnContext(ctx, "An object outside the cache's selectors waits for this finalizer, and was not managed under them; unless another instance of the operator has it, make it match",
				"key", object.KeyText(key), "finalizer", l.Parent.Names.Finalizer, "selectors", selector)
		}
	}
	return errors.Join(slices.DeleteFunc(errs, meta.IsNoMatchError)...)
}

// heldUnder reports whether obj has the finalizer, and under which selectors that was stored.
func (l *Lifecycle) heldUnder(obj object.Object) (held bool, selector string) {
	if !slices.Contains(obj.GetFinalizers(), l.Parent.Names.Finalizer) {
		return false, ""
	}
	return true, owner.For(l.Kind, obj).ParseRecord(obj.GetAnnotations()[l.Parent.Names.Record]).Selector
}

// readStray returns the stray at a key where the cache has nothing, or nil.
func (l *Lifecycle) readStray(ctx context.Context, p *pass.Pass) (stray object.Object, err error) {
	seenLeaving, suspected := l.suspects.LoadAndDelete(p.Key)
	if !suspected {
		return nil, nil
	}
	defer func() {
		if stray != nil || err != nil {
			l.suspects.LoadOrStore(p.Key, seenLeaving)
		}
	}()
	objects := p.Client.Cluster.Cache
	read := cache.Read{Kind: l.Kind, Like: l.Like, Live: true}
	found, err := objects.Get(ctx, read, p.Key)
	if err == nil {
		held, under := l.heldUnder(found.(object.Object))
		if !held || under != objects.Scope(l.Kind.GroupKind()).Selector() && (under != "" || !seenLeaving.(bool)) {
			return nil, nil
		}
		// Only the server can say that it has not come back. If it has, that wakes the key.
		objects.Doubt(l.Kind.GroupKind(), p.Key)
		read.Live = false
		if _, err = objects.Get(ctx, read, p.Key); apierrors.IsNotFound(err) {
			return found.(object.Object), nil
		}
	}
	// A controller without Finalize mostly has no finalizer, and may get by without the verb get.
	if err != nil && !apierrors.IsNotFound(err) && (l.Finalize != nil || !apierrors.IsForbidden(err)) {
		return nil, fmt.Errorf("checking whether the object has only left the cache's selectors: %w", err)
	}
	return nil, nil
}

// followStray has a stray's key run again: at once if the pass let go of it, so that Gone is called.
func (l *Lifecycle) followStray(p *pass.Pass) {
	if p.Primary.StateOf(p.Primary.Saved, l.Parent.Names).Finalizer || p.Client.DryRun {
		p.RecheckAfter(strayRecheck)
	} else {
		p.RecheckAfter(0)
	}
}
