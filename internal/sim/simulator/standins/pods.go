package standins

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

const nodeName = "simulated"

// runPods schedules Pods to one node, and is that node's kubelet. It leaves the Pods of other nodes and schedulers alone.
func (c *Controllers) runPods() {
	k, pods := list[*corev1.Pod](c, corev1.GroupName, "pods")
	for _, pod := range pods {
		w := registry.Write{Kind: k, Key: registry.KeyOf(pod), Manager: "kubelet"}
		if pod.Spec.NodeName == "" && cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName) == corev1.DefaultSchedulerName {
			binding := registry.Write{Kind: k, Key: w.Key, Subresource: kinds.Binding, Manager: "kube-scheduler"}
			if c.registry.Bind(binding, &corev1.Binding{Target: corev1.ObjectReference{Name: nodeName}}) != nil {
				continue
			}
		} else if pod.Spec.NodeName != nodeName {
			continue
		}
		if pod.DeletionTimestamp != nil {
			_, _, _ = c.registry.Delete(w, *metav1.NewDeleteOptions(0))
		} else if !isFinished(pod) {
			w.Subresource = kinds.Status
			change(c, w, pod, func(pod *corev1.Pod) { run(pod, !c.isPodFailing(pod)) })
		}
	}
}

// isPodFailing spares the Pods of a StatefulSet's earlier templates, as a bad rollout does.
func (c *Controllers) isPodFailing(pod *corev1.Pod) bool {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "StatefulSet" && c.isFailing(owner.Kind, pod.Namespace, owner.Name) {
		key := registry.KeyOf(pod)
		key.Name = owner.Name
		set, ok := c.registry.Stored(c.registry.Builtin(appsv1.GroupName, "statefulsets"), key).(*appsv1.StatefulSet)
		if ok && (revisionOf(pod) == latestRevision(set) || !isReady(pod)) {
			return true
		}
	}
	return c.isFailing("Pod", pod.Namespace, pod.Name)
}

func run(pod *corev1.Pod, ready bool) {
	status := &pod.Status
	status.Phase, status.ObservedGeneration = corev1.PodRunning, pod.Generation
	status.StartTime = cmp.Or(status.StartTime, new(metav1.Now()))
	status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name:    container.Name,
			Image:   container.Image,
			Started: new(true),
			Ready:   ready,
			State:   corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *status.StartTime}},
		})
	}
	setPodCondition(status, corev1.PodInitialized, true)
	setPodCondition(status, corev1.ContainersReady, ready)
	setPodCondition(status, corev1.PodReady, ready)
}

func setPodCondition(status *corev1.PodStatus, t corev1.PodConditionType, holds bool) {
	condition := corev1.PodCondition{Type: t, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if !holds {
		condition.Status, condition.Reason = corev1.ConditionFalse, "ContainersNotReady"
	}
	if i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == t }); i < 0 {
		status.Conditions = append(status.Conditions, condition)
	} else if status.Conditions[i].Status != condition.Status {
		status.Conditions[i] = condition
	}
}

func isReady(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func isFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
