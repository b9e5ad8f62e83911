package standins

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// maxBurst is how many Pods a ReplicaSet makes in one step.
const maxBurst = 500

// nthName looks like a name that the server generated from prefix, and is the same in every run.
func nthName(prefix string, n int) string {
	const maxPrefix, suffix = 58, 5
	digest := sha256.Sum256(fmt.Appendf(nil, "%s %d", prefix, n))
	return prefix[:min(len(prefix), maxPrefix)] + rand.SafeEncodeString(fmt.Sprintf("%x", digest)[:suffix])
}

// podNames holds the n of each nthName that a ReplicaSet has used. Scaling down
// frees the last ones, so the names of its Pods do not depend on the sizes that it has
// had. A Pod that somebody else deletes keeps its name, and its successor gets a new one.
type podNames map[string]int

func (c *Controllers) runReplicaSets() {
	k, sets := list[*appsv1.ReplicaSet](c, appsv1.GroupName, "replicasets")
	names := map[types.UID]podNames{}
	for _, set := range sets {
		if names[set.UID] = c.podNames[set.UID]; names[set.UID] == nil {
			names[set.UID] = podNames{}
		}
		var failure error
		if set.DeletionTimestamp == nil {
			failure = c.scalePods(set, names[set.UID])
		}
		_, pods := controlled[*corev1.Pod](c, corev1.GroupName, "pods", set, set.Spec.Selector)
		change(c, toStatus(k), set, func(set *appsv1.ReplicaSet) { reportPods(set, pods, failure) })
	}
	c.podNames = names
}

// controlled returns the objects that owner controls, after it has adopted
// those that its selector matches and released those that it no longer does.
func controlled[T kinds.Object](c *Controllers, group, resource string, owner kinds.Object, by *metav1.LabelSelector) (*kinds.Kind, []T) {
	k, all := list[T](c, group, resource)
	selector, _ := metav1.LabelSelectorAsSelector(by) // it was validated
	return k, slices.DeleteFunc(all, func(obj T) bool {
		if obj.GetNamespace() != owner.GetNamespace() {
			return true
		}
		ours := metav1.IsControlledBy(obj, owner)
		if by == nil || owner.GetDeletionTimestamp() != nil {
			return !ours
		}
		matches := selector.Matches(labels.Set(obj.GetLabels()))
		switch {
		case ours && !matches:
			change(c, toObject(k), obj, func(obj T) { obj.SetOwnerReferences(without(obj.GetOwnerReferences(), owner.GetUID())) })
		case matches && metav1.GetControllerOfNoCopy(obj) == nil && obj.GetDeletionTimestamp() == nil:
			change(c, toObject(k), obj, func(obj T) { obj.SetOwnerReferences(append(obj.GetOwnerReferences(), controllerRef(owner))) })
			ours = true
		}
		return !ours || !matches
	})
}

func (c *Controllers) scalePods(set *appsv1.ReplicaSet, names podNames) error {
	k, pods := controlled[*corev1.Pod](c, corev1.GroupName, "pods", set, set.Spec.Selector)
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || isFinished(pod) })
	want := int(*set.Spec.Replicas)
	if len(pods) > want {
		rank := func(pod *corev1.Pod) int { return map[bool]int{false: 1}[isReady(pod)] }
		slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return cmp.Or(rank(a)-rank(b), names[a.Name]-names[b.Name]) })
		for _, pod := range pods[want:] {
			c.remove(k, pod, metav1.DeletePropagationBackground)
			delete(names, pod.Name)
		}
	}
	for n, missing := 0, min(want-len(pods), maxBurst); missing > 0; n++ {
		name := nthName(set.Name+"-", n)
		if _, used := names[name]; used || c.registry.Stored(k, types.NamespacedName{Namespace: set.Namespace, Name: name}) != nil {
			continue
		}
		if err := c.create(k, podFrom(&set.Spec.Template, set, name)); err != nil {
			return err
		}
		names[name] = n
		missing--
	}
	return nil
}

func podFrom(template *corev1.PodTemplateSpec, owner kinds.Object, name string) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: childOf(owner, name), Spec: template.Spec}
	pod.GenerateName = owner.GetName() + "-"
	pod.Labels, pod.Annotations, pod.Finalizers = template.Labels, template.Annotations, template.Finalizers
	return pod
}

func reportPods(set *appsv1.ReplicaSet, pods []*corev1.Pod, failure error) {
	status := appsv1.ReplicaSetStatus{ObservedGeneration: set.Generation, TerminatingReplicas: new(int32)}
	for _, pod := range pods {
		switch {
		case isFinished(pod):
		case pod.DeletionTimestamp != nil:
			*status.TerminatingReplicas++
		default:
			if status.Replicas++; isReady(pod) {
				status.ReadyReplicas++
			}
		}
	}
	status.FullyLabeledReplicas, status.AvailableReplicas = status.Replicas, status.ReadyReplicas
	if failure != nil {
		if status.Conditions = set.Status.Conditions; len(status.Conditions) == 0 {
			status.Conditions = []appsv1.ReplicaSetCondition{{
				Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate", Message: failure.Error(), LastTransitionTime: metav1.Now(),
			}}
		}
	}
	set.Status = status
}
