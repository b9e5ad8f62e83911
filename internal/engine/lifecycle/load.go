package lifecycle

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/pass"
	"github.com/settle-k8s/settle/internal/engine/primary"
)

var errNoObject = outcome.Declare(outcome.Skipped, "Absent", "there is no such object")

// load gives the pass its object, or says why there is none to work on.
func (l *Lifecycle) load(ctx context.Context, p *pass.Pass) error {
	if err := p.ResolveUnanswered(ctx); err != nil {
		return err
	}
	if err := l.checkKey(ctx, p); err != nil {
		return err
	}
	found, err := p.Client.Cluster.Cache.Get(ctx, cache.Read{Kind: l.Kind, Like: l.Like, Whole: cache.IsUnstructured(l.Like), Tracker: p.Run, Self: true}, p.Key)
	if outside, ok := errors.AsType[*cache.ScopeError](err); ok {
		if outside.Cached != nil { // or else its namespace has left, which is no deletion
			p.Logger().Warn("Woken for a key that cannot be read", "error", outside)
		}
		p.Run.SetUID("")
		p.Memory.Children.Clear()
		return errNoObject
	}
	var stray object.Object
	if apierrors.IsNotFound(err) {
		var failure error
		if stray, failure = l.readStray(ctx, p); failure != nil {
			return failure
		}
	}
	if stray != nil { // Gone comes after Finalize
		found, err = stray, nil
	} else if err := l.CallGone(ctx, p.Key, p.Call); err != nil { // after the read, which may be what notices the departure
		return err
	}
	if apierrors.IsNotFound(err) {
		p.Run.SetUID("")
		p.Memory.Children.Clear()
		return errNoObject
	}
	if unreadable, ok := errors.AsType[*store.ObjectError](err); ok {
		return l.reportUnreadable(ctx, p, unreadable)
	}
	if err != nil {
		return err
	}
	obj := primary.New(l.Kind, found.(object.Object))
	obj.Stray = stray != nil
	firstUID, contested, err := l.firstUID(ctx, p, obj)
	if err != nil {
		return err
	}
	if p.Load(obj, firstUID, l.Parent); l.Parent.HasChildren() {
		p.Run.SetUID(obj.Owner.UID)
	}
	if contested != "" {
		p.Warn("IdentityContested", contested)
	}
	return nil
}

// checkKey deals with a key from Wake or a Map that no object could have.
func (l *Lifecycle) checkKey(ctx context.Context, p *pass.Pass) error {
	if p.Key.Name == "" { // such as the node of a Pod that has none
		return errNoObject
	}
	resource, err := p.Client.Cluster.Wire.Resolve(ctx, l.Kind)
	if err != nil {
		return nil // the read reports it, and waits for the kind
	}
	switch located, err := cache.Locate(resource, p.Key); {
	case err != nil:
		p.Logger().Warn("Woken for a key that cannot be read", "error", err)
		return errNoObject
	case located != p.Key:
		l.Wake(located)
		return errNoObject
	}
	return nil
}

// reportUnreadable warns of an object that does not fit its Go type. Only a change can mend it.
func (l *Lifecycle) reportUnreadable(ctx context.Context, p *pass.Pass, err error) error {
	p.Logger().Warn("The object cannot be read, and is left alone until it changes", "error", err)
	if obj, _ := p.Client.Cluster.Cache.Get(ctx, cache.Read{Kind: l.Kind, Like: &metav1.PartialObjectMetadata{}}, p.Key); obj != nil {
		p.Controller.Operator.Events.Emit(primary.New(l.Kind, obj.(object.Object)).Reference(), corev1.EventTypeWarning, "Unreadable", err.Error())
	}
	return outcome.Declare(outcome.Stalled, "Unreadable", "%w", err)
}
