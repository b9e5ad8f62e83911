package status

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/engine/outcome"
)

// WaitingForCondition is the reason of an object that would be Ready but for a further controller's condition.
const WaitingForCondition = "WaitingForCondition"

// CheckType returns nil if a further controller may keep the condition of that type.
func CheckType(conditionType string) error {
	switch {
	case !isType(conditionType):
		return fmt.Errorf("%q cannot be a condition's type; use one CamelCase word, such as \"BackedUp\"", conditionType)
	case slices.Contains(ownTypes(), outcome.State(conditionType)):
		return fmt.Errorf("the kind's main controller keeps %s; use a type of your own, such as \"BackedUp\"", conditionType)
	}
	return nil
}

// Unmet describes the first of the awaited conditions that is not true of generation, or returns "".
func Unmet(conditions []metav1.Condition, awaited []string, generation int64) string {
	for _, conditionType := range awaited {
		switch c := meta.FindStatusCondition(conditions, conditionType); {
		case c == nil || c.ObservedGeneration < generation:
			return fmt.Sprintf("waiting for condition %s to be reported", conditionType)
		case c.Status != metav1.ConditionTrue:
			return fmt.Sprintf("waiting for condition %s, which is %s (%s): %s", conditionType, c.Status, c.Reason, c.Message)
		}
	}
	return ""
}

// Withhold makes Ready false if it is true and one of the awaited conditions is unmet.
func Withhold(conditions []metav1.Condition, awaited []string, generation int64) {
	ready := meta.FindStatusCondition(conditions, string(outcome.Ready))
	if unmet := Unmet(conditions, awaited, generation); unmet != "" && ready != nil && ready.Status == metav1.ConditionTrue {
		*ready = metav1.Condition{Type: ready.Type, Status: metav1.ConditionFalse, Reason: WaitingForCondition, Message: unmet, ObservedGeneration: ready.ObservedGeneration}
		repair(ready, nil)
	}
}

// Summary returns what a list says of the conditions that r keeps.
func (r Report) Summary(conditions []metav1.Condition) Summary {
	if r.Type == "" {
		return Summarize(conditions)
	}
	c := meta.FindStatusCondition(conditions, r.Type)
	if c == nil {
		return Summary{}
	}
	return Summary{State: outcome.State(r.Type), Ready: c.Status, Reason: c.Reason, Message: c.Message}
}
