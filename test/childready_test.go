package test

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle"
)

func TestChildReadyReadsEachKindsStatus(t *testing.T) {
	e := newEnv(t)
	const (
		rolledOut = `{metadata: {generation: 2}, spec: {replicas: 2, paused: null, progressDeadlineSeconds: 600}, status: {
			observedGeneration: 2, replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2,
			conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}`
		started = `{status: {startTime: "2026-01-01T00:00:00Z", active: 1}}`
		aCustom = `{apiVersion: example.com/v1, kind: Thing, metadata: {generation: 2}, status: {observedGeneration: 2, conditions: [{type: Ready, status: "True"}]}}`
	)
	condition := func(conditionType, status, reason string) string {
		return `{status: {conditions: [{type: ` + conditionType + `, status: "` + status + `", reason: ` + reason + `}]}}`
	}
	kindless := specimen(e, aDeployment, rolledOut, `{status: {updatedReplicas: 1}}`)
	kindless.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{}) // as Go literals are
	cases := map[string]struct {
		child settle.Object
		state string
	}{
		"config-map":             {specimen(e, aConfigMap), "Ready"},
		"deployment-rolled-out":  {specimen(e, aDeployment, rolledOut), "Ready"},
		"deployment-unobserved":  {specimen(e, aDeployment, rolledOut, `{metadata: {generation: 3}}`), "Progressing"},
		"deployment-old-pods":    {untyped(e, aDeployment, rolledOut, `{status: {replicas: 3}}`), "Progressing"},
		"deployment-kindless":    {kindless, "Progressing"},
		"deployment-overdue":     {specimen(e, aDeployment, rolledOut, condition("Progressing", "False", "ProgressDeadlineExceeded")), "Stalled"},
		"stateful-set-new":       {specimen(e, aStatefulSet, `{metadata: {generation: 1}}`), "Progressing"},
		"stateful-set-on-delete": {specimen(e, aStatefulSet, `{metadata: {generation: 1}, spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 1}}`), "Progressing"},
		"claim-pending":          {specimen(e, aClaim, `{status: {phase: Pending}}`), "Progressing"},
		"claim-bound":            {specimen(e, aClaim, `{status: {phase: Bound}}`), "Ready"},
		"job-running":            {specimen(e, aJob, started), "Progressing"},
		"job-complete":           {specimen(e, aJob, started, condition("Complete", "True", "CompletionsReached")), "Ready"},
		"job-failed":             {specimen(e, aJob, started, condition("Failed", "True", "BackoffLimitExceeded")), "Stalled"},
		"pod-failed":             {specimen(e, aPod, `{status: {phase: Failed}}`), "Stalled"},
		"terminating":            {specimen(e, aConfigMap, `{metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}}`), "Progressing"},
		"custom-ready":           {specimen(e, aCustom), "Ready"},
		"custom-not-ready":       {specimen(e, aCustom, condition("Ready", "False", "Starting")), "Progressing"},
		"custom-stalled":         {specimen(e, aCustom, condition("Stalled", "True", "BadSpec")), "Stalled"},
		"custom-unobserved":      {specimen(e, aCustom, `{metadata: {generation: 3}}`), "Progressing"},
	}
	e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(_ context.Context, _ *settle.Pass, w *Widget) error {
		return settle.ChildReady(cases[w.Name].child)
	}}).start()
	for name := range cases {
		e.widget(name, WidgetSpec{})
	}
	for name, c := range cases {
		awaitState(e, name, c.state)
	}
}

func TestChildReadyFollowsARollout(t *testing.T) {
	e := newEnv(t)
	const running = `{spec: {paused: null}}`
	intents := []settle.Object{specimen(e, aDeployment, running), specimen(e, aDeployment, running, nextImage)}
	begin(e, settle.Controller[*Widget]{Owns: intents[:1], Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		child := afresh(intents[w.Spec.Size])
		if err := p.Ensure(ctx, child); err != nil {
			return err
		}
		return settle.ChildReady(child)
	}})
	startPod := func(image string) {
		e.Eventually(func() error {
			pods, err := settle.List[*corev1.Pod](e.Context(), e.User, settle.InNamespace(e.NS))
			for _, pod := range pods {
				if pod.Spec.Containers[0].Image == image {
					e.Patch(pod, `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`, settle.Subresource(pod, "status"))
					return nil
				}
			}
			return errors.Join(err, errors.New("no Pod runs "+image))
		})
	}
	startPod("app")
	e.awaitReady("w")

	resize(e, 1)
	awaitState(e, "w", "Progressing") // though the old Pod keeps it available
	startPod("next")
	e.awaitReady("w")
}

func TestChildReadyWaitsForAnotherOperatorsFirstPass(t *testing.T) {
	e := newEnv(t)
	controller := settle.Controller[*Widget]{Owns: []settle.Object{&Widget{}}, Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
		child := &Widget{ObjectMeta: e.Meta("child")}
		if err := p.Ensure(ctx, child); err != nil {
			return err
		}
		return settle.ChildReady(child)
	}}
	only := func(name string) func(context.Context, settle.Reader, *Widget) (bool, error) {
		return func(_ context.Context, _ settle.Reader, w *Widget) (bool, error) { return w.Name == name, nil }
	}
	controller.Manages = only("w")
	begin(e, controller)
	e.operator(asProgram("other")).widgets(settle.Controller[*Widget]{Manages: only("child")}).start()
	e.awaitReady("w")
}
