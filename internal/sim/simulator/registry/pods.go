package registry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// Bind assigns a Pod to a node.
func (r *Registry) Bind(w Write, binding *corev1.Binding) error {
	if binding.Target.Name == "" {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Binding"}, w.Key.Name, field.ErrorList{field.Required(field.NewPath("target", "name"), "")})
	}
	live, err := r.Get(w.Kind, w.Key)
	if err != nil {
		return err
	}
	pod := kinds.Copy(live.(*corev1.Pod))
	uid, version := cmp.Or(binding.UID, pod.UID), cmp.Or(binding.ResourceVersion, pod.ResourceVersion)
	if err := w.check(&metav1.Preconditions{UID: &uid, ResourceVersion: &version}, pod); err != nil {
		return err
	}
	switch {
	case pod.DeletionTimestamp != nil:
		err = fmt.Errorf("pod %s is being deleted, cannot be assigned to a host", pod.Name)
	case pod.Spec.NodeName != "":
		err = fmt.Errorf("pod %s is already assigned to node %q", pod.Name, pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		err = fmt.Errorf("pod %s has non-empty .spec.schedulingGates", pod.Name)
	}
	if err != nil {
		return apierrors.NewConflict(corev1.Resource("pods/binding"), pod.Name, err)
	}
	pod.Spec.NodeName = binding.Target.Name
	if pod.Annotations == nil {
		pod.Annotations = map[string]string{}
	}
	maps.Copy(pod.Annotations, binding.Annotations)
	pod.Status.Conditions = append(
		slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }),
		corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()},
	)
	_, err = r.save(w, pod)
	return err
}

// Evict deletes a Pod. Nothing keeps the status of a PodDisruptionBudget, so it refuses to guess at one.
func (r *Registry) Evict(w Write, eviction *policyv1.Eviction) error {
	pod, err := r.Get(w.Kind, w.Key)
	if err != nil {
		return err
	}
	budgets, err := r.List(Selection{Kind: r.Builtin(policyv1.GroupName, "poddisruptionbudgets"), Namespace: w.Key.Namespace}, Paging{})
	if err != nil {
		return err
	}
	for _, budget := range budgets.Items {
		selector, err := metav1.LabelSelectorAsSelector(budget.(*policyv1.PodDisruptionBudget).Spec.Selector)
		if err == nil && selector.Matches(labels.Set(pod.GetLabels())) {
			return kinds.Unsupported("evicting a Pod that the PodDisruptionBudget %s covers", budget.GetName())
		}
	}
	opts := *cmp.Or(eviction.DeleteOptions, &metav1.DeleteOptions{})
	w.DryRun = w.DryRun || len(opts.DryRun) > 0
	_, _, err = r.Delete(w, opts)
	return err
}
