package standins

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// report sets the status of d, which is r's Deployment, from its ReplicaSets.
func (r *rollout) report(d *appsv1.Deployment) {
	before, fresh, all := d.Status, countOf(r.latest), countOf(append(slices.Clone(r.old), r.latest)...)
	d.Status = appsv1.DeploymentStatus{
		ObservedGeneration:  d.Generation,
		Replicas:            all.replicas,
		UpdatedReplicas:     fresh.replicas,
		ReadyReplicas:       all.available,
		AvailableReplicas:   all.available,
		UnavailableReplicas: max(0, all.wanted-all.available),
		TerminatingReplicas: &all.terminating,
		Conditions: slices.DeleteFunc(before.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Type == appsv1.DeploymentReplicaFailure && !r.failsToCreate()
		}),
	}
	if _, unavailable := limits(d); all.available >= *d.Spec.Replicas-unavailable {
		setDeploymentCondition(d, appsv1.DeploymentAvailable, corev1.ConditionTrue, "MinimumReplicasAvailable", "Deployment has minimum availability.")
	} else {
		setDeploymentCondition(d, appsv1.DeploymentAvailable, corev1.ConditionFalse, "MinimumReplicasUnavailable", "Deployment does not have minimum availability.")
	}
	moved := before.Replicas != all.replicas || before.UpdatedReplicas != fresh.replicas || before.AvailableReplicas < all.available
	if r.latest != nil && d.Annotations[revisionAnnotation] != r.latest.Annotations[revisionAnnotation] {
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, revisionAnnotation, r.latest.Annotations[revisionAnnotation])
		moved = true
	}
	r.reportProgress(d, moved)
	if r.failsToCreate() {
		failure := r.latest.Status.Conditions[0]
		setDeploymentCondition(d, appsv1.DeploymentReplicaFailure, failure.Status, failure.Reason, failure.Message)
	}
}

func (r *rollout) failsToCreate() bool { return r.latest != nil && len(r.latest.Status.Conditions) > 0 }

func (r *rollout) reportProgress(d *appsv1.Deployment, moved bool) {
	const updated, exceeded = "ReplicaSetUpdated", "ProgressDeadlineExceeded"
	set := func(status corev1.ConditionStatus, reason, news string) *appsv1.DeploymentCondition {
		return setDeploymentCondition(d, appsv1.DeploymentProgressing, status, reason, fmt.Sprintf("ReplicaSet %q %s.", r.setName(), news))
	}
	stalled := slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Reason == exceeded })
	switch want, status := *d.Spec.Replicas, d.Status; {
	case d.Spec.Paused:
		set(corev1.ConditionUnknown, "DeploymentPaused", "is paused")
	case status.Replicas == want && status.UpdatedReplicas == want && status.AvailableReplicas == want:
		set(corev1.ConditionTrue, "NewReplicaSetAvailable", "has successfully progressed")
	case moved || !stalled:
		condition := set(corev1.ConditionTrue, updated, "is progressing")
		if moved {
			condition.LastUpdateTime = metav1.Now()
		}
		deadline := condition.LastUpdateTime.Add(time.Duration(*d.Spec.ProgressDeadlineSeconds) * time.Second)
		if !moved && time.Now().After(deadline) {
			set(corev1.ConditionFalse, exceeded, "has timed out progressing")
		} else {
			r.stepAt(deadline)
		}
	}
}

func setDeploymentCondition(d *appsv1.Deployment, t appsv1.DeploymentConditionType, status corev1.ConditionStatus, reason, message string) *appsv1.DeploymentCondition {
	i := slices.IndexFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == t })
	if i < 0 {
		i, d.Status.Conditions = len(d.Status.Conditions), append(d.Status.Conditions, appsv1.DeploymentCondition{Type: t})
	}
	condition := &d.Status.Conditions[i]
	if condition.Status != status {
		condition.LastTransitionTime = metav1.Now()
	}
	if condition.Reason != reason {
		condition.LastUpdateTime = metav1.Now()
	}
	condition.Status, condition.Reason, condition.Message = status, reason, message
	return condition
}
