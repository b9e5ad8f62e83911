package test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle"
)

func TestJobThatIsRunAgainAndAgainIsDiagnosedAndSlowed(t *testing.T) {
	e := newEnv(t)
	job := specimen(e, aJob, `{spec: {completions: 0, ttlSecondsAfterFinished: 2}}`) // which is complete at once
	o := settled(e, intending(nil, job), recording)
	e.eventually(func() error {
		for event, err := range settle.All[*corev1.Event](e.ctx, e.user, settle.InNamespace(e.ns)) {
			if err == nil && event.InvolvedObject.Kind == "Widget" && event.Type == corev1.EventTypeWarning && says(event.Message, "Job", "Once") == nil {
				return nil
			}
		}
		return fmt.Errorf("no warning names Once after %d runs", len(storedWrites(o, "jobs")))
	})
	e.ok(says(o.log.String(), "Diagnosis: ", "Once"))
	o.explains("w", "after a pause")
}
