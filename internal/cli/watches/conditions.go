package watches

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle/internal/engine/status"
)

// Conditions keeps Operator SDK's conditions in an object's status, beside the runtime's own.
// The runtime masks their text, and keeps their times.
type Conditions struct {
	obj  *unstructured.Unstructured
	list []metav1.Condition
}

// EditConditions calls edit, and puts what it did in obj's status.
func EditConditions(obj *unstructured.Unstructured, edit func(*Conditions)) error {
	list, err := status.UnstructuredConditions(obj)
	if err != nil {
		return err
	}
	c := &Conditions{obj, list}
	edit(c)
	return status.SetUnstructuredConditions(obj, c.list)
}

// Set adds or replaces a condition.
func (c *Conditions) Set(conditionType string, holds bool, reason, message string) {
	condition := metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: reason, Message: message, ObservedGeneration: c.obj.GetGeneration()}
	if holds {
		condition.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&c.list, condition)
}

// Remove removes a condition, if it is there.
func (c *Conditions) Remove(conditionType string) { meta.RemoveStatusCondition(&c.list, conditionType) }

// Holds reports whether a condition is True.
func (c *Conditions) Holds(conditionType string) bool {
	return meta.IsStatusConditionTrue(c.list, conditionType)
}
