package test

import (
	"context"
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	appsac "k8s.io/client-go/applyconfigurations/apps/v1"
	coreac "k8s.io/client-go/applyconfigurations/core/v1"
	metaac "k8s.io/client-go/applyconfigurations/meta/v1"

	"github.com/settle-k8s/settle"
)

func TestApplyConfigurationIsAChildLikeAnyOther(t *testing.T) {
	e := newEnv(t)
	app := map[string]string{"app": "a"}
	o := settled(e, settle.Controller[*Widget]{
		Owns: []settle.Object{&appsv1.Deployment{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
			if w.Spec.Size > 0 {
				return p.Prune(ctx)
			}
			pod := coreac.PodSpec().WithHostNetwork(false).WithContainers(coreac.Container().WithName("main").WithImage("app"))
			child := settle.Intent(appsac.Deployment("child", "").WithSpec(appsac.DeploymentSpec().WithReplicas(0).
				WithSelector(metaac.LabelSelector().WithMatchLabels(app)).
				WithTemplate(coreac.PodTemplateSpec().WithLabels(app).WithSpec(pod))))
			if err := p.Ensure(ctx, child); err != nil {
				return err
			}
			w.Status.Note = string(child.GetUID())
			return settle.ChildReady(child)
		},
	})
	child := specimen(e, aDeployment)
	e.OK(errors.Join(
		holds(e, child, "{.metadata.uid}", e.awaitReady("w").Status.Note),
		holds(e, child, "{.metadata.ownerReferences[*].name} {.spec.replicas} {.status.observedGeneration}", "w 0 1"),
	))
	staysQuiet(e, o)

	edit(e, child, inPod(`hostNetwork: true`)) // against a false that a typed child could not assert
	e.Eventually(func() error { return holds(e, child, "{"+podPath+".hostNetwork}", "") })
	resize(e, 1)
	awaitDeleted(e, child)
}

func TestApplyConfigurationOfASecretDropsAKeyOfStringData(t *testing.T) {
	e := newEnv(t)
	o := settled(e, settle.Controller[*Widget]{
		Owns: []settle.Object{&corev1.Secret{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
			key := []string{"old", "new"}[w.Spec.Size]
			return p.Ensure(ctx, settle.Intent(coreac.Secret("child", w.Namespace).WithStringData(map[string]string{key: "ours"})))
		},
	})
	resize(e, 1)
	staysQuiet(e, o)
	e.OK(holds(e, specimen(e, aSecret), "{.data}", `{"new":"b3Vycw=="}`))
}
