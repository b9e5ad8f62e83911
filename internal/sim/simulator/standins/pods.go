package standins

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

const nodeName = "simulated"

// runPods schedules Pods to one node, and is that node's kubelet. It leaves the Pods of other nodes and schedulers alone.
func (c *Controllers) runPods() {
	k, pods := list[*corev1.Pod](c, corev1.GroupName, "pods")
	addresses := map[string]bool{}
	for _, pod := range pods {
		addresses[pod.Status.PodIP] = true
	}
	for _, pod := range pods {
		w := registry.Write{Kind: k, Key: registry.KeyOf(pod), Manager: "kubelet"}
		if pod.Spec.NodeName == "" && pod.Spec.SchedulerName == corev1.DefaultSchedulerName {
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
			change(c, w, pod, func(pod *corev1.Pod) {
				if run(pod, !c.isPodFailing(pod)); pod.Status.PodIP == "" {
					pod.Status.PodIP = registry.FreeAddress("198.18", w.Key.String(), addresses)
				}
			})
		}
	}
}

// isPodFailing spares the ready Pods of a workload's earlier templates, as a bad rollout does.
func (c *Controllers) isPodFailing(pod *corev1.Pod) bool {
	var fails, isLatest bool
	if set, ok := c.controllerOf(pod, "statefulsets").(*appsv1.StatefulSet); ok {
		fails = c.isFailing("StatefulSet", set.Namespace, set.Name)
		isLatest = fails && revisionOf(pod) == latestRevision(set)
	} else if d, ok := c.controllerOf(c.controllerOf(pod, "replicasets"), "deployments").(*appsv1.Deployment); ok {
		fails = c.isFailing("Deployment", d.Namespace, d.Name)
		isLatest = fails && pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == templateHash(&d.Spec.Template)
	}
	return isLatest || fails && !isReady(pod) || c.isFailing("Pod", pod.Namespace, pod.Name)
}

// controllerOf returns the controller of obj if it is of that resource in the group apps, and otherwise nil. obj may be nil.
func (c *Controllers) controllerOf(obj kinds.Object, resource string) kinds.Object {
	if obj == nil {
		return nil
	}
	k, ref := c.registry.Builtin(appsv1.GroupName, resource), metav1.GetControllerOfNoCopy(obj)
	if ref == nil || ref.Kind != k.Kind {
		return nil
	}
	return c.registry.Stored(k, types.NamespacedName{Namespace: obj.GetNamespace(), Name: ref.Name})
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
