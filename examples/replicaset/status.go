package main

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/settle-k8s/settle"
)

// countPods sets the counts in rs's status. The runtime saves them if they have changed.
func countPods(ctx context.Context, p *settle.Pass, rs *appsv1.ReplicaSet) error {
	pods, err := podsOf(ctx, p, rs) // with what this pass has just created and deleted
	if err != nil {
		return err
	}
	status := appsv1.ReplicaSetStatus{ObservedGeneration: rs.Generation, Conditions: rs.Status.Conditions, TerminatingReplicas: new(int32(0))}
	template := labels.SelectorFromValidatedSet(rs.Spec.Template.Labels)
	for _, pod := range pods {
		if !isActive(pod) {
			if !hasFinished(pod) {
				*status.TerminatingReplicas++
			}
			continue
		}
		status.Replicas++
		if template.Matches(labels.Set(pod.Labels)) {
			status.FullyLabeledReplicas++
		}
		since, ready := readySince(pod)
		if !ready {
			continue
		}
		status.ReadyReplicas++
		if wait := time.Duration(rs.Spec.MinReadySeconds)*time.Second - time.Since(since); rs.Spec.MinReadySeconds > 0 && wait > 0 {
			p.RecheckAfter(wait) // no event says that time has passed
		} else {
			status.AvailableReplicas++
		}
	}
	rs.Status = status
	return nil
}

// setReplicaFailure keeps the condition that Deployments copy. A ReplicaSet's
// conditions are not metav1.Conditions, so the runtime cannot keep them.
func setReplicaFailure(rs *appsv1.ReplicaSet, reason string, err error) {
	isFailure := func(c appsv1.ReplicaSetCondition) bool { return c.Type == appsv1.ReplicaSetReplicaFailure }
	if err == nil {
		rs.Status.Conditions = slices.DeleteFunc(rs.Status.Conditions, isFailure)
	} else if !slices.ContainsFunc(rs.Status.Conditions, isFailure) { // each retry's message names another Pod
		rs.Status.Conditions = append(rs.Status.Conditions, appsv1.ReplicaSetCondition{
			Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Reason: reason, Message: err.Error(), LastTransitionTime: metav1.Now(),
		})
	}
}

func isActive(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !hasFinished(pod) }

func hasFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func readySince(pod *corev1.Pod) (since time.Time, ready bool) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			return c.LastTransitionTime.Time, true
		}
	}
	return time.Time{}, false
}
