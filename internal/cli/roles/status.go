package roles

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/cli/watches"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/primary"
	"github.com/settle-k8s/settle/internal/engine/status"
)

// Operator SDK's conditions.
const (
	running    = "Running"
	successful = "Successful"
	failed     = "Failure"
)

// isAttempted reports whether a run has ended for obj's generation.
func isAttempted(obj *unstructured.Unstructured) bool {
	conditions, _ := status.UnstructuredConditions(obj) // saving reports those that cannot be read
	c := meta.FindStatusCondition(conditions, failed)
	return c != nil && c.ObservedGeneration == obj.GetGeneration()
}

func reportStart(obj *unstructured.Unstructured) error {
	return watches.EditConditions(obj, func(c *watches.Conditions) {
		c.Set(running, true, running, "Running reconciliation")
		c.Set(successful, false, running, "")
	})
}

// reportEnd says in Operator SDK's terms how a run went, on top of the status that the run left.
func (c *controller) reportEnd(ctx context.Context, p *settle.Pass, obj *unstructured.Unstructured, events []event, result error) error {
	fresh, err := settle.Get[*unstructured.Unstructured](ctx, p, settle.KeyOf(obj), settle.OfKind(c.kind), settle.Live(), settle.Untracked())
	if apierrors.IsNotFound(err) || err == nil && fresh.GetUID() != obj.GetUID() {
		return primary.ErrGone
	} else if err != nil {
		return err
	}
	fresh.SetGeneration(obj.GetGeneration()) // the one that the run was for
	obj.Object = fresh.DeepCopy().Object
	if err := access.Borrow(p).Caller.Refill(obj, fresh, true); err != nil {
		return err
	}
	obj.Object = fresh.Object
	if ready := readyByRole(obj); ready != nil && result == nil {
		p.SetReady(ready.Status, cmp.Or(ready.Reason, successful), ready.Message)
	}
	carrier := running
	err = watches.EditConditions(obj, func(c *watches.Conditions) {
		if result == nil {
			c.Set(running, true, successful, "Awaiting next reconciliation")
			c.Set(successful, true, successful, "Last reconciliation succeeded")
			c.Set(failed, false, successful, "")
			return
		}
		carrier = failed
		c.Set(running, false, "Failed", "")
		c.Set(successful, false, "Failed", "")
		c.Set(failed, true, "Failed", result.Error())
	})
	for _, condition := range conditionsOf(obj.Object["status"]) {
		switch condition["type"] {
		case carrier:
			condition["ansibleResult"] = summary(events, result)
		case running, failed:
			delete(condition, "ansibleResult")
		}
	}
	return err
}

// readyByRole returns the Ready condition, unless it is the runtime's account of an earlier failure.
func readyByRole(obj *unstructured.Unstructured) *metav1.Condition {
	conditions, _ := status.UnstructuredConditions(obj) // saving reports those that cannot be read
	ready := meta.FindStatusCondition(conditions, "Ready")
	if ready == nil || slices.ContainsFunc(conditions, func(c metav1.Condition) bool {
		return slices.Contains([]string{"Progressing", "Blocked", "Stalled", "Degraded"}, c.Type) && c.ObservedGeneration > 0 && c.Reason == ready.Reason
	}) {
		return nil
	}
	return ready
}

// conditionsOf returns the conditions in a status, which they stay part of.
func conditionsOf(status any) (conditions []map[string]any) {
	fields, _ := status.(map[string]any)
	list, _ := fields["conditions"].([]any)
	for _, item := range list {
		if condition, ok := item.(map[string]any); ok {
			conditions = append(conditions, condition)
		}
	}
	return conditions
}

// summary counts as Ansible's recap does.
func summary(events []event, result error) map[string]any {
	count := map[string]int64{}
	for _, ev := range events {
		count[ev.State]++
	}
	var failures int64
	if result != nil {
		failures = 1
	}
	return map[string]any{
		"ok": count["ok"] + count["changed"] + count["ignored"], "changed": count["changed"], "skipped": count["skipped"],
		"failures": failures, "completion": time.Now().UTC().Format(time.RFC3339),
	}
}
