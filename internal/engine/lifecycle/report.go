package lifecycle

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/pass"
	"github.com/settle-k8s/settle/internal/engine/primary"
	"github.com/settle-k8s/settle/internal/engine/status"
)

// report saves the status, with conditions that say how the pass went. Ready waits for those in awaited.
func (l *Lifecycle) report(ctx context.Context, p *pass.Pass, result error, awaited []string) outcome.Verdict {
	p.End()
	obj := p.Primary
	if p.Stuck() != nil { // it may still be changing its copy
		obj = obj.Unchanged()
	}
	if result == nil && len(awaited) > 0 {
		result = l.waitingFor(obj, awaited)
	}
	v := p.Judge(result)
	if v.State == outcome.Skipped {
		return v
	}
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	report := status.Report{Verdict: v, Generation: obj.Read.GetGeneration(), Type: l.ConditionType}
	if ready := p.Ready(); ready != nil && (ready.Status != metav1.ConditionTrue || !obj.Terminating()) {
		report.Ready = &metav1.Condition{Status: ready.Status}
		report.Ready.Reason, report.Ready.Message = p.Mask(ready.Reason, ready.Message)
	}
	err := primary.IgnoreGone(l.save(ctx, p, obj, report, awaited))
	if err == nil {
		return v
	}
	failed := p.Judge(err)
	if failed.State == outcome.Degraded && isRejection(err) { // then say so, without what the pass put there
		report.Verdict, report.Ready = failed, nil
		if l.save(ctx, p, obj.Unchanged(), report, nil) == nil && l.Conditions != nil { // the first error is the one to retry
			err = nil
		}
	}
	if err != nil && (failed.State == outcome.Degraded || failed.State == outcome.Blocked) { // no condition can say so
		p.Warn("StatusNotSaved", err.Error())
	}
	if v.History.Failures > 0 {
		failed.Retry = max(failed.Retry, v.Retry)
	}
	return failed
}

func isRejection(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || wire.IsTooLarge(err)
}

// waitingFor returns nil if each of the awaited conditions is true.
func (l *Lifecycle) waitingFor(obj *primary.Object, awaited []string) error {
	conditions, _, err := l.conditions(object.DeepCopy(obj.Saved))
	if unmet := status.Unmet(conditions, awaited, obj.Read.GetGeneration()); err == nil && unmet != "" {
		return outcome.Declare(outcome.Progressing, status.WaitingForCondition, "%s", unmet)
	}
	return err
}

func (l *Lifecycle) save(ctx context.Context, p *pass.Pass, obj *primary.Object, report status.Report, awaited []string) error {
	if l.Conditions == nil {
		return obj.SaveStatus(ctx, p.Runtime, nil)
	}
	before, after, err := l.setConditions(p, obj, report, awaited)
	if err != nil {
		return fmt.Errorf("setting conditions: %w", err)
	}
	var mains []*Lifecycle
	if l.ConditionType != "" {
		if mains = l.registry.mains(l.Kind); len(mains) > 0 {
			awaited = []string{l.ConditionType}
		}
	} else if report.Verdict.State != outcome.Conflict {
		status.SetObservedGeneration(obj.Working, obj.Saved, report.Generation)
	}
	var amend func(object.Object) error
	if len(awaited) > 0 { // the other controller may have written since the pass read
		amend = func(stored object.Object) error {
			conditions, set, err := l.conditions(stored)
			if err != nil {
				return err
			}
			status.Withhold(conditions, awaited, report.Generation)
			after = conditions
			return set(conditions)
		}
	}
	if err := obj.SaveStatus(ctx, p.Runtime, amend); err != nil {
		return err
	}
	if len(mains) > 0 && !equality.Semantic.DeepEqual(meta.FindStatusCondition(before, l.ConditionType), meta.FindStatusCondition(after, l.ConditionType)) {
		for _, main := range mains {
			main.Wake(p.Key) // whatever its Filter says
		}
	}
	if now := report.Summary(after); now.Differs(report.Summary(before)) {
		l.announce(p, now, report.Verdict.State)
	}
	return nil
}

// setConditions puts the report in the working copy, and returns the conditions as they were saved and as they are now.
func (l *Lifecycle) setConditions(p *pass.Pass, obj *primary.Object, report status.Report, awaited []string) (saved, now []metav1.Condition, _ error) {
	saved, _, err := l.conditions(object.DeepCopy(obj.Saved))
	if err != nil {
		return nil, nil, err
	}
	current, set, err := l.conditions(obj.Working)
	if err != nil {
		return nil, nil, err
	}
	stored := status.ByType(saved)
	for i, c := range current {
		// Text that the pass left alone may be another controller's, which would put it back.
		if old := stored[c.Type]; old == nil || old.Reason != c.Reason || old.Message != c.Message {
			current[i].Reason, current[i].Message = p.Mask(c.Reason, c.Message)
		}
	}
	if unmet := status.Unmet(saved, awaited, report.Generation); unmet != "" && report.Ready != nil && report.Ready.Status == metav1.ConditionTrue {
		report.Ready = &metav1.Condition{Status: metav1.ConditionFalse, Reason: status.WaitingForCondition, Message: unmet}
	}
	now = report.Conditions(saved, current)
	return saved, now, set(now)
}

// conditions returns obj's conditions, and a way to replace them.
func (l *Lifecycle) conditions(obj object.Object) ([]metav1.Condition, func([]metav1.Condition) error, error) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		list, err := status.UnstructuredConditions(u)
		return list, func(list []metav1.Condition) error { return status.SetUnstructuredConditions(u, list) }, err
	}
	var field *[]metav1.Condition
	if err := outcome.Recover(func() error { field = l.Conditions(obj); return nil }); err != nil {
		return nil, nil, err
	}
	if field == nil {
		return nil, nil, errors.New("the Conditions function returned nil; return the address of the status field")
	}
	return *field, func(list []metav1.Condition) error { *field = list; return nil }, nil
}

// announce emits the Event for a transition to now, by a pass that ended in state.
func (l *Lifecycle) announce(p *pass.Pass, now status.Summary, state outcome.State) {
	eventType, message := corev1.EventTypeWarning, string(now.State)
	switch {
	case l.ConditionType != "":
		if message += " is " + string(now.Ready); now.Ready == metav1.ConditionTrue || state == outcome.Progressing {
			eventType = corev1.EventTypeNormal
		}
	case now.State == outcome.Ready && now.Ready != metav1.ConditionTrue:
		message = "Not ready"
	case now.State == outcome.Ready, now.State == outcome.Progressing:
		eventType = corev1.EventTypeNormal
	}
	if now.Message != "" {
		message += ": " + now.Message
	}
	p.Event(eventType, now.Reason, message)
}
