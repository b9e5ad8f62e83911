package test

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

func TestJobThatIsRunAgainAndAgainIsDiagnosedAndSlowed(t *testing.T) {
	e := newEnv(t)
	job := specimen(e, aJob, `{spec: {completions: 0, ttlSecondsAfterFinished: 2}}`) // which is complete at once
	o := settled(e, intending(nil, job), recording)
	e.Eventually(func() error {
		for event, err := range settle.All[*corev1.Event](e.Context(), e.User, settle.InNamespace(e.NS)) {
			if err == nil && event.InvolvedObject.Kind == "Widget" && event.Type == corev1.EventTypeWarning && harness.Says(event.Message, "Job", "Once") == nil {
				return nil
			}
		}
		return fmt.Errorf("no warning names Once after %d runs", len(storedWrites(o, "jobs")))
	})
	e.OK(harness.Says(o.Log, "Diagnosis: ", "Once"))
	o.explains("w", "after a pause")
}

func TestJobWithOnceIsNotDiagnosedHoweverOftenItsIntentChanges(t *testing.T) {
	e := newEnv(t)
	var jobs []settle.Object
	for i := range 5 {
		jobs = append(jobs, specimen(e, aJob, fmt.Sprintf(`{spec: {completions: 0, ttlSecondsAfterFinished: 0, backoffLimit: %d}}`, i)))
	}
	o := settled(e, intending(ensureOptions{settle.Once()}, jobs...))
	for i := range jobs {
		e.Patch(&Widget{ObjectMeta: e.Meta("w")}, fmt.Sprintf(`{"spec":{"size":%d}}`, i))
		e.awaitReady("w")
		e.Eventually(func() error {
			left, err := settle.List[*batchv1.Job](e.Context(), e.User, settle.InNamespace(e.NS))
			e.OK(err)
			return harness.Equal("Jobs", len(left), 0)
		})
	}
	o.rerun("w")
	e.OK(o.Reports("settle_diagnoses", 0))
}
