package settle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle/internal/cache"
	"github.com/settle-k8s/settle/internal/outcome"
	"github.com/settle-k8s/settle/internal/queue"
	"github.com/settle-k8s/settle/internal/status"
	"github.com/settle-k8s/settle/internal/store"
)

// saveTimeout bounds the runtime's writes after a pass, whose own time may be up.
const saveTimeout = 30 * time.Second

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
	return p.judge(Skip)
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
	obj, err := p.m.cache.Get(ctx, cache.Read{Kind: p.runner.kind, Like: like, Run: p.run, Self: true}, p.key)
	if outside, ok := errors.AsType[*cache.ScopeError](err); ok {
		p.Logger().Warn("Woken for a key that cannot be read", "error", outside)
		return false, Skip
	}
	// After the read, which may be what notices the departure.
	if l.Gone != nil && p.runner.takeDeparture(p.key) {
		if err := p.call(ctx, func() error { return l.Gone(ctx, p.key) }); err != nil {
			p.runner.noteDeparture(p.key)
			return false, fmt.Errorf("in Gone: %w", err)
		}
	}
	if apierrors.IsNotFound(err) {
		p.run.SetUID("")
		return false, Skip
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
		return Skip
	}
	resource, err := p.m.wire.Resolve(ctx, p.runner.kind)
	if err != nil {
		return nil //nolint:nilerr // The read reports it, and waits for the kind.
	}
	switch located, err := cache.Locate(resource, p.key); {
	case err != nil:
		p.Logger().Warn("Woken for a key that cannot be read", "error", err)
		return Skip
	case located != p.key:
		p.runner.add(located, queue.Fresh)
		return Skip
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
	var err error
	if s.terminating() && slices.Contains(s.read.GetFinalizers(), metav1.FinalizerOrphanDependents) {
		err = p.orphanMarked(passCtx) // first, since the collector soon removes that finalizer
	}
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
	return p.judge(ignoreGone(s.setFinalizer(ctx, p.runtimeWriter(), p.runner.finalizer, false)))
}

// report saves the status with conditions that say how the pass went.
func (l lifecycle[T]) report(ctx context.Context, p *Pass, result error) outcome.Verdict {
	p.end()
	v := p.judge(result)
	if v.State == outcome.Skipped {
		return v
	}
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	s := p.subject
	if p.stuck != nil { // it may still be changing its copy
		s = newSubject(s.kind, s.read)
	}
	_, ready := p.requests()
	err := ignoreGone(l.save(ctx, p, s, v, ready))
	if err == nil {
		return v
	}
	failed := p.judge(err)
	if failed.State == outcome.Degraded && isRejection(err) { // then say so, without what the pass put there
		_ = l.save(ctx, p, newSubject(s.kind, s.read), failed, nil) // the first error is the one to retry
	}
	if v.History.Failures > 0 {
		failed.Retry = max(failed.Retry, v.Retry)
	}
	return failed
}

func isRejection(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}

func (l lifecycle[T]) save(ctx context.Context, p *Pass, s *subject, v outcome.Verdict, ready *metav1.Condition) error {
	if l.Conditions == nil {
		return s.saveStatus(ctx, p.runtimeWriter())
	}
	report := status.Report{Verdict: v, Generation: s.read.GetGeneration()}
	if ready != nil && (ready.Status != metav1.ConditionTrue || !s.terminating()) {
		report.Ready = &metav1.Condition{Status: ready.Status, Reason: ready.Reason, Message: p.secrets.Text(ready.Message)}
	}
	var before, after []metav1.Condition
	err := outcome.Recover(func() error {
		saved, _, err := l.conditions(deepCopy(s.saved))
		if err != nil {
			return err
		}
		current, set, err := l.conditions(s.obj)
		if err != nil {
			return err
		}
		for i := range current {
			current[i].Message = p.secrets.Text(current[i].Message)
		}
		before, after = saved, report.Conditions(saved, current)
		return set(after)
	})
	if err != nil {
		return fmt.Errorf("setting conditions: %w", err)
	}
	if v.State != outcome.Conflict {
		status.SetObservedGeneration(s.obj, s.saved, report.Generation)
	}
	if err := s.saveStatus(ctx, p.runtimeWriter()); err != nil {
		return err
	}
	if now := status.Summarize(after); now.Differs(status.Summarize(before)) {
		p.announce(now)
	}
	return nil
}

// conditions returns obj's conditions, and a way to replace them.
func (l lifecycle[T]) conditions(obj Object) ([]metav1.Condition, func([]metav1.Condition) error, error) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		list, err := status.UnstructuredConditions(u)
		return list, func(list []metav1.Condition) error { return status.SetUnstructuredConditions(u, list) }, err
	}
	field := l.Conditions(obj.(T))
	if field == nil {
		return nil, nil, errors.New("the Conditions function returned nil; return the address of the status field")
	}
	return *field, func(list []metav1.Condition) error { *field = list; return nil }, nil
}

// announce emits the Event for a transition.
func (p *Pass) announce(now status.Summary) {
	eventType, message := corev1.EventTypeWarning, string(now.State)
	switch {
	case now.State == outcome.Ready && now.Ready != metav1.ConditionTrue:
		message = "Not ready"
	case now.State == outcome.Ready, now.State == outcome.Progressing:
		eventType = corev1.EventTypeNormal
	}
	if now.Message != "" {
		message += ": " + now.Message
	}
	p.Event(eventType, now.Reason, "%s", message)
}
