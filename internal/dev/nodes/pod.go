package nodes

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
)

// A podSet is a value of the one index of Pods, which decodes each change once for all of them.
type podSet string

const (
	podIndexName = "sets"
	// unscheduled Pods wait for the default scheduler.
	unscheduled podSet = "unscheduled"
)

// occupying Pods are bound to the node and have not finished.
func occupying(node string) podSet { return podSet("occupying/" + node) }

// leaving Pods have been deleted, and wait for the node's kubelet.
func leaving(node string) podSet { return podSet("leaving/" + node) }

func addressed(ip string) podSet { return podSet("addressed/" + ip) }

func podIndex() settle.Index[*corev1.Pod] {
	return settle.Index[*corev1.Pod]{Name: podIndexName, Values: func(pod *corev1.Pod) (sets []string) {
		add := func(set podSet, member bool) {
			if member {
				sets = append(sets, string(set))
			}
		}
		node, deleted := pod.Spec.NodeName, pod.DeletionTimestamp != nil
		add(unscheduled, node == "" && !deleted && !finished(pod) &&
			pod.Spec.SchedulerName == corev1.DefaultSchedulerName && len(pod.Spec.SchedulingGates) == 0)
		add(occupying(node), node != "" && !finished(pod))
		add(leaving(node), node != "" && deleted && (inGracePeriod(pod) || !finished(pod)))
		add(addressed(pod.Status.PodIP), pod.Status.PodIP != "")
		return sets
	}}
}

func (s podSet) list(ctx context.Context, r settle.Reader, opts ...settle.ReadOption) ([]*corev1.Pod, error) {
	return settle.List[*corev1.Pod](ctx, r, append(opts, settle.ByIndex(podIndexName, string(s)))...)
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func inGracePeriod(pod *corev1.Pod) bool {
	return pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds > 0
}

func podConditionHolds(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
}

// setPodCondition keeps the time of the last transition, unless this is one.
func setPodCondition(pod *corev1.Pod, c corev1.PodCondition) {
	c.LastTransitionTime = metav1.Now()
	i := slices.IndexFunc(pod.Status.Conditions, func(old corev1.PodCondition) bool { return old.Type == c.Type })
	if i < 0 {
		pod.Status.Conditions = append(pod.Status.Conditions, c)
		return
	}
	if old := pod.Status.Conditions[i]; old.Status == c.Status {
		c.LastTransitionTime = old.LastTransitionTime
	}
	pod.Status.Conditions[i] = c
}

// editStatus changes the status of a Pod that is not the pass's own, if it still exists.
func editStatus(ctx context.Context, p *settle.Pass, pod *corev1.Pod, change func()) error {
	return ignoreNotFound(p.Edit(ctx, pod, func() error { change(); return nil }, settle.Subresource(pod, "status")))
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
