package status

import (
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/settle-k8s/settle/internal/engine/outcome"
)

func report(state outcome.State, generation int64) Report {
	return Report{Verdict: outcome.Verdict{State: state, Reason: "Why"}, Generation: generation}
}

func describe(conditions []metav1.Condition) string {
	var words []string
	for _, c := range conditions {
		words = append(words, c.Type+"="+string(c.Status)+"@"+string(rune('0'+c.ObservedGeneration)))
	}
	return strings.Join(words, " ")
}

func TestConditionsFollowTheVerdict(t *testing.T) {
	persistent, serving := report(outcome.Conflict, 5), report(outcome.Progressing, 7)
	persistent.Verdict.History.Conflicts = 100
	serving.Ready = &metav1.Condition{Status: metav1.ConditionTrue, Reason: "Serving"}
	saved := []metav1.Condition{{Type: "Mine", Status: metav1.ConditionTrue, Reason: "Set"}}
	for _, step := range []struct {
		report     Report
		want       string
		transition bool
	}{
		{report(outcome.Blocked, 1), "Ready=False@1 Blocked=True@1", true},
		{report(outcome.Degraded, 2), "Ready=Unknown@2 Degraded=True@2", true},
		{report(outcome.Ready, 3), "Ready=True@3", true},
		{report(outcome.Ready, 4), "Ready=True@4", false},
		{report(outcome.Conflict, 5), "Ready=True@4", false},
		{persistent, "Ready=True@4 Progressing=True@5", true},
		{report(outcome.Stalled, 6), "Ready=False@6 Stalled=True@6", true},
		{serving, "Ready=True@7 Progressing=True@7", true},
	} {
		now := step.report.Conditions(saved, saved)
		if got, want := describe(now), "Mine=True@0 "+step.want; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if got := Summarize(now).Differs(Summarize(saved)); got != step.transition {
			t.Errorf("%s is a transition: %v", step.want, got)
		}
		saved = now
	}
}

func TestTransitionTimeMovesOnlyWithTheStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		saved := report(outcome.Blocked, 1).Conditions(nil, nil)
		time.Sleep(time.Hour)
		for state, want := range map[outcome.State]time.Duration{outcome.Stalled: time.Hour, outcome.Ready: 0} {
			ready := report(state, 2).Conditions(saved, nil)[0] // the pass wiped the list
			if age := time.Since(ready.LastTransitionTime.Time); age != want {
				t.Errorf("after %s, Ready is %v old, want %v", state, age, want)
			}
		}
	})
}

func TestInvalidConditionsAreRepairedAndSayWhy(t *testing.T) {
	current := []metav1.Condition{
		{Type: "Twice", Status: "True", Reason: "First"},
		{Type: "Twice", Status: "True", Reason: "two words"},
		{Type: "Unsure", Status: "maybe", Reason: "Fine", Message: strings.Repeat("é\xff", maxMessage)},
		{Type: "no type", Status: "True", Reason: "Fine"},
		{Type: "Ready"}, {Type: "Ready"},
		{Type: "Early", Status: "True", Reason: "Fine", ObservedGeneration: -1},
	}
	longest := metav1.Condition{Type: strings.Repeat("a.", 126) + "a/" + strings.Repeat("b", 63)} // of qualified names
	if repairType(&longest); len(longest.Type) > maxType {
		t.Errorf("a type of %d bytes was kept", len(longest.Type))
	}
	got := report(outcome.Ready, 1).Conditions(nil, current)
	if errs := metavalidation.ValidateConditions(got, field.NewPath("conditions")); len(errs) > 0 {
		t.Fatalf("%.500s", errs.ToAggregate().Error())
	}
	for i, cause := range []string{`reason "two words"`, `status "maybe"`, `type "no type"`} {
		if message := got[i].Message; !strings.HasPrefix(message, cause) || !utf8.ValidString(message) {
			t.Errorf("%.80q should be valid text that names the %s", message, cause)
		}
	}
}

func TestConditionsOfOthersSurviveInUnstructuredObjects(t *testing.T) {
	theirs := func() map[string]any {
		return map[string]any{"type": "PodScheduled", "status": "True", "lastProbeTime": "2026-01-01T00:00:00Z"}
	}
	u := &unstructured.Unstructured{Object: map[string]any{"status": map[string]any{
		"conditions": []any{theirs(), map[string]any{"type": "Ready", "status": "False", "severity": "Info"}},
	}}}
	saved, err := UnstructuredConditions(u)
	if err == nil {
		err = SetUnstructuredConditions(u, report(outcome.Ready, 1).Conditions(saved, saved))
	}
	if err != nil {
		t.Fatal(err)
	}
	got := statusOf(u)["conditions"].([]any)
	if ready := got[1].(map[string]any); !reflect.DeepEqual(got[0], theirs()) || ready["status"] != "True" || ready["severity"] != "Info" {
		t.Errorf("got %v", got)
	}
}

func TestStatusIsReachedWhateverTheType(t *testing.T) {
	saved, typed := &appsv1.Deployment{}, &appsv1.Deployment{}
	if SetObservedGeneration(typed, saved, 3); typed.Status.ObservedGeneration != 3 || Same(typed, saved) {
		t.Errorf("got %+v", typed.Status)
	}
	if Move(saved, typed); !Same(typed, saved) {
		t.Errorf("got %+v", saved.Status)
	}
	if !Same(&corev1.ConfigMap{Immutable: new(true)}, &corev1.ConfigMap{}) {
		t.Error("objects that have no status differ in it")
	}

	sized := func(size any) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{"status": map[string]any{"size": size}}}
	}
	// Where the schema prunes observedGeneration, offering it alone would cost a write in each pass.
	for size, want := range map[int]any{1: nil, 2: int64(3)} {
		u := sized(size)
		if SetObservedGeneration(u, sized(int64(1)), 3); statusOf(u)["observedGeneration"] != want {
			t.Errorf("got %v, want observedGeneration %v", u.Object, want)
		}
	}
}
