package settle

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// saveTimeout bounds the runtime's writes after a pass, whose own time may be up.
const saveTimeout = 30 * time.Second

// notManaged is the reason of a pass for an object that the controller leaves alone.
const notManaged = "NotManaged"

var errNoObject = outcome.Declare(outcome.Skipped, "Absent", "there is no such object")

// A lifecycle is the order of things in a controller's pass: read the object,
// claim it, hold it with a finalizer, reconcile or finalize it, and report.
type lifecycle[T Object] struct {
	Controller[T]
}

func (l lifecycle[T]) run(ctx context.Context, p *Pass) outcome.Verdict {
	passCtx, cancel := context.WithTimeout(ctx, p.runner.timeout)
	defer cancel()
	if found, err := l.load(passCtx, p); !found {
		return p.judge(err)
	}
	if l.Resync > 0 {
		defer p.RecheckAfter(l.Resync) // last, or it would count as a recheck that Finalize left pending
	}

	s := p.subject
	held := slices.Contains(s.read.GetFinalizers(), p.runner.finalizer)
	managed, err := l.claims(passCtx, p)
	switch {
	case err != nil && !held: // it may not be ours to report on
		return p.judge(err)
	case err != nil:
		return l.report(ctx, p, err)
	case managed:
		return l.report(ctx, p, l.reconcile(passCtx, p, held))
	case held:
		return l.finalize(ctx, passCtx, p)
	}
	return p.judge(outcome.Declare(outcome.Skipped, notManaged, "it is another controller's, or is being deleted without this one's finalizer"))
}

// load reads the pass's object. If there is none to work on, it says why.
func (l lifecycle[T]) load(ctx context.Context, p *Pass) (found bool, err error) {
	if err := p.runner.settleUnanswered(ctx, p); err != nil {
		return false, err
	}
	if err := p.checkKey(ctx); err != nil {
		return false, err
	}
	var like T
	obj, err := p.m.cache.Get(ctx, cache.Read{Kind: p.runner.kind, Like: like, Tracker: p.run, Self: true}, p.key)
	if outside, ok := errors.AsType[*cache.ScopeError](err); ok {
		p.Logger().Warn("Woken for a key that cannot be read", "error", outside)
		return false, errNoObject
	}
	// After the read, which may be what notices the departure.
	if err := p.runner.callGone(ctx, p.key, p.call); err != nil {
		return false, err
	}
	if apierrors.IsNotFound(err) {
		p.run.SetUID("")
		p.runner.setOrphaning(p.key, "")
		return false, errNoObject
	}
	if unreadable, ok := errors.AsType[*store.ObjectError](err); ok {
		return false, l.reportUnreadable(ctx, p, unreadable)
	}
	if err != nil {
		return false, err
	}
	p.subject = newSubject(p.runner.kind, obj.(T))
	p.hide(obj)
	if len(p.runner.owns) > 0 {
		p.run.SetUID(p.subject.owner.UID)
	}
	return true, nil
}

// checkKey deals with a key from Wake or a Map that no object could have.
func (p *Pass) checkKey(ctx context.Context) error {
	if p.key.Name == "" { // such as the node of a Pod that has none
		return errNoObject
	}
	resource, err := p.m.wire.Resolve(ctx, p.runner.kind)
	if err != nil {
		return nil // the read reports it, and waits for the kind
	}
	switch located, err := cache.Locate(resource, p.key); {
	case err != nil:
		p.Logger().Warn("Woken for a key that cannot be read", "error", err)
		return errNoObject
	case located != p.key:
		p.runner.add(located, explain.WhyWake, cache.Change{})
		return errNoObject
	}
	return nil
}

// reportUnreadable warns of an object that does not fit T. Only a change can mend it.
func (l lifecycle[T]) reportUnreadable(ctx context.Context, p *Pass, err error) error {
	p.Logger().Warn("The object cannot be read, and is left alone until it changes", "error", err)
	if obj, _ := p.m.cache.Get(ctx, cache.Read{Kind: p.runner.kind, Like: &metav1.PartialObjectMetadata{}}, p.key); obj != nil {
		p.m.events.Emit(newSubject(p.runner.kind, obj.(Object)).reference(), corev1.EventTypeWarning, "Unreadable", err.Error())
	}
	return Stalled("Unreadable", "%w", err)
}

// claims reports whether the object is one to reconcile.
func (l lifecycle[T]) claims(ctx context.Context, p *Pass) (bool, error) {
	if p.subject.terminating() || l.Manages == nil {
		return !p.subject.terminating(), nil
	}
	var managed bool
	err := p.call(ctx, func() (err error) {
		managed, err = l.Manages(ctx, p, p.subject.obj.(T))
		return err
	})
	return err == nil && managed, err
}

func (l lifecycle[T]) reconcile(ctx context.Context, p *Pass, held bool) error {
	if l.Finalize != nil && !held {
		if err := p.subject.setFinalizer(ctx, p.writer(), p.runner.finalizer, true); err != nil {
			return err
		}
	}
	return p.call(ctx, func() error { return l.Reconcile(ctx, p, p.subject.obj.(T)) })
}

// finalize cleans up after an object that is being deleted or is no longer
// managed, and then removes the finalizer.
func (l lifecycle[T]) finalize(ctx, passCtx context.Context, p *Pass) outcome.Verdict {
	s := p.subject
	err := p.orphanMarked(passCtx) // first, since the collector soon removes the sign of that wish
	if err == nil && l.Finalize != nil {
		err = p.call(passCtx, func() error { return l.Finalize(passCtx, p, s.obj.(T)) })
	}
	if recheck, _ := p.requests(); err == nil && recheck != queue.Never {
		err = Progressing("Finalizing", "waiting to check on the cleanup again")
	}
	if err == nil && s.terminating() {
		err = p.collectMarked(passCtx)
	}
	switch {
	case err != nil && s.terminating():
		return l.report(ctx, p, err)
	case err != nil: // its status is another controller's now
		return p.judge(err)
	case s.terminating() && len(s.read.GetFinalizers()) > 1: // it will linger, and must not look Ready
		l.report(ctx, p, Progressing("Finalized", "cleanup is done; waiting for other finalizers"))
	}
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	err = ignoreGone(s.setFinalizer(ctx, p.runtimeWriter(), p.runner.finalizer, false))
	s.released = err == nil
	return p.judge(err)
}
