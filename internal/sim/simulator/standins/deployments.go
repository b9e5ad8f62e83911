package standins

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A rollout counts a Deployment's Pods, which are not stored.
type rollout struct {
	hash       string // of the latest template
	revision   int
	outdated   int32 // all of them ready
	fresh      int32
	freshReady int32
}

func (r rollout) isComplete(want int32) bool {
	return r.outdated == 0 && r.fresh == want && r.freshReady == want
}

func (c *Controllers) runDeployments() {
	k, deployments := list[*appsv1.Deployment](c, appsv1.GroupName, "deployments")
	rollouts := map[types.UID]rollout{}
	for _, d := range deployments {
		before := c.rollouts[d.UID]
		now := before
		if d.DeletionTimestamp == nil {
			now.advance(d, c.isFailing("Deployment", d.Namespace, d.Name))
		}
		rollouts[d.UID] = now
		change(c, toStatus(k), d, func(d *appsv1.Deployment) {
			now.report(d)
			c.reportProgress(d, now, now != before)
		})
	}
	c.rollouts = rollouts
}

// advance readies the Pods that the last step started, and starts and stops as many as the strategy allows.
func (r *rollout) advance(d *appsv1.Deployment, failing bool) {
	want := *d.Spec.Replicas
	if hash := templateHash(&d.Spec.Template); hash != r.hash {
		*r = rollout{hash: hash, revision: r.revision + 1, outdated: r.outdated + r.freshReady}
	}
	r.fresh = min(r.fresh, want)
	if r.freshReady = r.fresh; failing {
		r.freshReady = 0
	}
	surge, unavailable := limits(d)
	switch {
	case d.Spec.Paused && (r.outdated > 0 || r.fresh == 0):
		r.outdated = min(r.outdated, want)
	case d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && r.outdated > 0:
		r.outdated = 0
	default:
		r.outdated = min(r.outdated, max(0, want-unavailable-r.freshReady))
		r.fresh = min(want, max(r.fresh, want+surge-r.outdated))
	}
}

// limits returns how many Pods there may be too many, and too few.
func limits(d *appsv1.Deployment) (surge, unavailable int32) {
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return 0, 0
	}
	scaled := func(limit *intstr.IntOrString, roundUp bool) int32 {
		n, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(limit, new(intstr.FromString("25%"))), int(*d.Spec.Replicas), roundUp)
		return int32(max(n, 0))
	}
	rolling := cmp.Or(d.Spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
	if surge, unavailable = scaled(rolling.MaxSurge, true), scaled(rolling.MaxUnavailable, false); surge+unavailable == 0 {
		unavailable = 1
	}
	return surge, unavailable
}

func (r rollout) report(d *appsv1.Deployment) {
	want, ready := *d.Spec.Replicas, r.outdated+r.freshReady
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, "deployment.kubernetes.io/revision", strconv.Itoa(r.revision))
	d.Status = appsv1.DeploymentStatus{
		ObservedGeneration:  d.Generation,
		Replicas:            r.outdated + r.fresh,
		UpdatedReplicas:     r.fresh,
		ReadyReplicas:       ready,
		AvailableReplicas:   ready,
		UnavailableReplicas: r.fresh - r.freshReady,
		Conditions:          d.Status.Conditions,
	}
	if _, unavailable := limits(d); ready >= want-unavailable {
		setDeploymentCondition(d, appsv1.DeploymentAvailable, corev1.ConditionTrue, "MinimumReplicasAvailable", "Deployment has minimum availability.")
	} else {
		setDeploymentCondition(d, appsv1.DeploymentAvailable, corev1.ConditionFalse, "MinimumReplicasUnavailable", "Deployment does not have minimum availability.")
	}
}

func (c *Controllers) reportProgress(d *appsv1.Deployment, r rollout, moved bool) {
	const updated, exceeded = "ReplicaSetUpdated", "ProgressDeadlineExceeded"
	set := func(status corev1.ConditionStatus, reason, news string) *appsv1.DeploymentCondition {
		return setDeploymentCondition(d, appsv1.DeploymentProgressing, status, reason, fmt.Sprintf("ReplicaSet %q %s.", d.Name+"-"+r.hash, news))
	}
	stalled := slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Reason == exceeded })
	switch {
	case d.Spec.Paused:
		set(corev1.ConditionUnknown, "DeploymentPaused", "is paused")
	case r.isComplete(*d.Spec.Replicas):
		set(corev1.ConditionTrue, "NewReplicaSetAvailable", "has successfully progressed")
	case moved || !stalled:
		condition := set(corev1.ConditionTrue, updated, "is progressing")
		if moved {
			condition.LastUpdateTime = metav1.Now()
		}
		deadline := condition.LastUpdateTime.Add(time.Duration(*cmp.Or(d.Spec.ProgressDeadlineSeconds, new(int32(600)))) * time.Second)
		if !moved && time.Now().After(deadline) {
			set(corev1.ConditionFalse, exceeded, "has timed out progressing")
		} else if c.deadline.IsZero() || deadline.Before(c.deadline) {
			c.deadline = deadline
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
