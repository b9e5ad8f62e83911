// Package status keeps the conditions that the runtime owns, and reaches an
// object's status whatever its Go type.
package status

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/settle-k8s/settle/internal/engine/outcome"
)

// The limits that a CRD's schema puts on a condition.
const (
	maxType    = 316
	maxMessage = 32768
)

// ownTypes returns the condition types that the runtime keeps, Ready first.
func ownTypes() []outcome.State {
	return []outcome.State{outcome.Ready, outcome.Progressing, outcome.Blocked, outcome.Stalled, outcome.Degraded}
}

// A Report is what a pass has to say in conditions.
type Report struct {
	Verdict    outcome.Verdict
	Ready      *metav1.Condition // overrides the verdict's, if set
	Generation int64             // that the pass reconciled
	// Type, if set, is the one condition that a further controller keeps, in place of Ready and the rest.
	Type string
}

// keeps reports whether conditions of conditionType are the report's to set and remove.
func (r Report) keeps(conditionType string) bool {
	if r.Type != "" {
		return conditionType == r.Type
	}
	return slices.Contains(ownTypes(), outcome.State(conditionType))
}

// Conditions returns the list to save: the user's conditions as they left them in
// current, and the runtime's own as they follow from saved and the report.
// Nothing that the pass changed in it fails the server's validation. The rest may
// be another controller's, with other conventions, and is left as it is.
func (r Report) Conditions(saved, current []metav1.Condition) []metav1.Condition {
	own, stored, places := r.own(saved), ByType(saved), map[string]int{}
	var result []metav1.Condition
	for _, c := range slices.Concat(current, own) {
		if r.keeps(c.Type) && meta.FindStatusCondition(own, c.Type) == nil {
			continue
		}
		if before := stored[c.Type]; before != nil && repeats(c, *before) {
			c = *before
		} else {
			repairType(&c)
			repair(&c, stored[c.Type])
		}
		if earlier, ok := places[c.Type]; ok { // a type is a key, and the last one holds
			result[earlier] = c
		} else {
			places[c.Type], result = len(result), append(result, c)
		}
	}
	return result
}

// repeats reports whether c says just what stored does. It need not give the time.
func repeats(c, stored metav1.Condition) bool {
	sameTime := c.LastTransitionTime.IsZero() || c.LastTransitionTime.Equal(&stored.LastTransitionTime)
	c.LastTransitionTime = stored.LastTransitionTime
	return sameTime && c == stored
}

// ByType returns the first condition of each type, so that a long list need not be searched for each.
func ByType(conditions []metav1.Condition) map[string]*metav1.Condition {
	first := make(map[string]*metav1.Condition, len(conditions))
	for i, c := range slices.Backward(conditions) {
		first[c.Type] = &conditions[i]
	}
	return first
}

func isType(text string) bool {
	return len(validation.IsQualifiedName(text)) == 0 && len(text) <= maxType
}

func repairType(c *metav1.Condition) {
	if !isType(c.Type) {
		c.Type, c.Message = "InvalidType", fmt.Sprintf("type %q must be one CamelCase word: %s", Cut(c.Type, 100), c.Message)
	}
}

// own returns the runtime's conditions after the pass.
func (r Report) own(saved []metav1.Condition) (own []metav1.Condition) {
	v := r.Verdict
	set := func(conditionType outcome.State, status metav1.ConditionStatus, reason, message string) {
		if r.Type != "" {
			if conditionType != outcome.Ready {
				return
			}
			conditionType = outcome.State(r.Type)
		}
		meta.RemoveStatusCondition(&own, string(conditionType))
		own = append(own, metav1.Condition{Type: string(conditionType), Status: status, Reason: reason, Message: message, ObservedGeneration: r.Generation})
	}
	switch v.State {
	case outcome.Ready:
		set(outcome.Ready, metav1.ConditionTrue, v.Reason, v.Message)
	case outcome.Conflict, outcome.Skipped:
		own = slices.DeleteFunc(slices.Clone(saved), func(c metav1.Condition) bool { return !r.keeps(c.Type) })
		if !v.Quiet() {
			set(outcome.Progressing, metav1.ConditionTrue, v.Reason, v.Message)
		}
	case outcome.Degraded:
		set(outcome.Ready, metav1.ConditionUnknown, v.Reason, v.Message)
		set(v.State, metav1.ConditionTrue, v.Reason, v.Message)
	default:
		set(outcome.Ready, metav1.ConditionFalse, v.Reason, v.Message)
		set(v.State, metav1.ConditionTrue, v.Reason, v.Message)
	}
	if r.Ready != nil {
		set(outcome.Ready, r.Ready.Status, r.Ready.Reason, r.Ready.Message)
	}
	return own
}

// repair makes c valid, saying in its message what was wrong. It keeps the
// transition time of saved, the stored condition of its type, while the status is the same.
func repair(c, saved *metav1.Condition) {
	if c.Status != metav1.ConditionTrue && c.Status != metav1.ConditionFalse && c.Status != metav1.ConditionUnknown {
		c.Status, c.Message = metav1.ConditionUnknown, fmt.Sprintf("status %q must be True, False or Unknown: %s", c.Status, c.Message)
	}
	if saved != nil && saved.Status == c.Status {
		c.LastTransitionTime = saved.LastTransitionTime
	}
	if c.LastTransitionTime.IsZero() {
		c.LastTransitionTime = metav1.NewTime(time.Now().Truncate(time.Second))
	}
	if !isReason(c.Reason) {
		c.Reason, c.Message = "InvalidReason", fmt.Sprintf("reason %q must be one CamelCase word: %s", Cut(c.Reason, 100), c.Message)
	}
	c.Message, c.ObservedGeneration = Cut(c.Message, maxMessage), max(c.ObservedGeneration, 0)
}

// isReason reports whether the server takes text as a condition's reason.
func isReason(text string) bool {
	probe := metav1.Condition{Type: "Probe", Status: metav1.ConditionTrue, Reason: text, LastTransitionTime: metav1.Now()}
	return len(metavalidation.ValidateCondition(probe, field.NewPath("condition"))) == 0
}

// Cut returns text as valid UTF-8 of at most limit bytes, marking a cut with an ellipsis.
func Cut(text string, limit int) string {
	text = strings.ToValidUTF8(text, string(utf8.RuneError))
	if len(text) <= limit {
		return text
	}
	const ellipsis = "…"
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}

// A Summary is the runtime's conditions in one line.
type Summary struct {
	State           outcome.State // Ready if no other condition is true; empty if there are none
	Ready           metav1.ConditionStatus
	Reason, Message string
}

// Summarize reads the runtime's conditions.
func Summarize(conditions []metav1.Condition) (s Summary) {
	for _, conditionType := range ownTypes() {
		c := meta.FindStatusCondition(conditions, string(conditionType))
		if c != nil && conditionType == outcome.Ready {
			s.Ready = c.Status
		}
		if c != nil && (conditionType == outcome.Ready || c.Status == metav1.ConditionTrue) {
			s.State, s.Reason, s.Message = conditionType, c.Reason, c.Message
		}
	}
	return s
}

// Differs reports whether going from before to s is a transition. A new message alone is none.
func (s Summary) Differs(before Summary) bool {
	return s.State != before.State || s.Ready != before.Ready || s.Reason != before.Reason
}
