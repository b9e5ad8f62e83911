package settle

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/status"
)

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
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || wire.IsTooLarge(err)
}

func (l lifecycle[T]) save(ctx context.Context, p *Pass, s *subject, v outcome.Verdict, ready *metav1.Condition) error {
	if l.Conditions == nil {
		return s.saveStatus(ctx, p.runtimeWriter())
	}
	report := status.Report{Verdict: v, Generation: s.read.GetGeneration()}
	if ready != nil && (ready.Status != metav1.ConditionTrue || !s.terminating()) {
		report.Ready = &metav1.Condition{Status: ready.Status, Reason: p.hideInReason(ready.Reason), Message: p.secrets.Text(ready.Message)}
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
		for i, c := range current {
			// Text that the pass left alone may be another controller's, which would put it back.
			if old := meta.FindStatusCondition(saved, c.Type); old == nil || old.Reason != c.Reason || old.Message != c.Message {
				current[i].Reason, current[i].Message = p.hideInReason(c.Reason), p.secrets.Text(c.Message)
			}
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
		p.announceTransition(now)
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

func (p *Pass) announceTransition(now status.Summary) {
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
