package operator

import (
	"cmp"
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

const defaultFailoverAfterSeconds = 30

// failOver replaces a primary that is down or is being scaled away. At no time
// are there two Pods that were told to be the primary.
func (p *pass) failOver(ctx context.Context) error {
	status := &p.db.Status
	if status.Failover == nil {
		failover, err := p.planFailover(ctx)
		if failover == nil {
			return err
		}
		status.Failover = failover
		if err := p.commit(ctx); err != nil { // from here on, the template names no primary
			return err
		}
	}
	from, to := status.Failover.From, status.Failover.To
	if status.Failover.Step == v1.Fencing {
		if err := p.fence(ctx, from); err != nil {
			return err
		}
		status.Failover.Step, status.PrimaryMember, status.Term = v1.Promoting, to, status.Term+1
		if err := p.commit(ctx); err != nil { // and from here on, the new one
			return err
		}
	}
	if err := p.promote(ctx, to); err != nil {
		return err
	}
	status.Failover = nil
	p.Event(corev1.EventTypeNormal, "FailedOver", "%s has taken over from %s", memberName(p.db, to), memberName(p.db, from))
	return p.commit(ctx)
}

// planFailover returns nil if none is called for, or no replica could take over.
func (p *pass) planFailover(ctx context.Context) (*v1.Failover, error) {
	from, ready := p.db.Status.PrimaryMember, p.members.Status.ReadyReplicas
	scaledAway, someDown := from >= p.db.Spec.Members, ready < *p.members.Spec.Replicas
	if !observed(p.members) || ready == 0 || !scaledAway && !someDown {
		return nil, nil
	}
	pods, err := p.memberPods(ctx)
	if err != nil {
		return nil, err
	}
	if !scaledAway && !p.hasFailed(pods[from]) {
		return nil, nil
	}
	for to := range p.db.Spec.Members {
		// A replica of an earlier template might not survive the setting that broke the primary.
		if pod := pods[to]; to != from && isServing(pod) && !p.isOutdated(pod) {
			return &v1.Failover{Step: v1.Fencing, From: from, To: to}, nil
		}
	}
	return nil, nil
}

// hasFailed reports whether primary has been unready for too long.
func (p *pass) hasFailed(primary *corev1.Pod) bool {
	if primary == nil { // the clock starts when the StatefulSet has made it again
		return false
	}
	ready, since := readiness(primary)
	if ready {
		return false
	}
	patience := time.Duration(cmp.Or(p.db.Spec.FailoverAfterSeconds, defaultFailoverAfterSeconds)) * time.Second
	left := patience - time.Since(since)
	if left > 0 {
		p.RecheckAfter(left)
	}
	return left <= 0
}

// fence returns nil once the old primary has stopped, and cannot start again.
func (p *pass) fence(ctx context.Context, member int32) error {
	name := memberName(p.db, member)
	waiting := settle.Progressing("Fencing", "stopping the old primary, %s", name)
	if !observed(p.members) { // it could still be made again from the old template
		return waiting
	}
	// Reads of several objects are not a snapshot: the cache may lack a Pod that was made just before.
	pod, err := settle.Get[*corev1.Pod](ctx, p.Pass, p.key(name), settle.Live())
	if err != nil || envOf(pod, primaryMemberVar) != fmt.Sprint(member) {
		return ignoreNotFound(err)
	}
	grace := corev1.DefaultTerminationGracePeriodSeconds * time.Second
	if pod.DeletionTimestamp != nil {
		grace = time.Until(pod.DeletionTimestamp.Time)
	}
	if grace <= 0 {
		return settle.Blocked("FenceUnconfirmed", "node %s has not confirmed that the old primary stopped; make sure that the node is off, and then run \"kubectl delete pod --namespace %s %s --force\"", pod.Spec.NodeName, pod.Namespace, name)
	}
	p.RecheckAfter(grace)
	return cmp.Or(p.restart(ctx, pod), waiting)
}

// promote restarts member, which promotes itself, and when it is ready the others,
// which copy it. A rolling update would not get past one that is still down.
func (p *pass) promote(ctx context.Context, member int32) error {
	waiting := settle.Progressing("Promoting", "starting the new primary, %s", memberName(p.db, member))
	if !observed(p.members) {
		return waiting
	}
	pods, err := p.memberPods(ctx)
	if err != nil {
		return err
	}
	switch primary := pods[member]; {
	case p.isOutdated(primary):
		return cmp.Or(p.restart(ctx, primary), waiting)
	case !isServing(primary):
		return waiting
	}
	for ordinal := range *p.members.Spec.Replicas {
		if pod := pods[ordinal]; p.isOutdated(pod) {
			if err := p.restart(ctx, pod); err != nil {
				return err
			}
		}
	}
	return nil
}

// memberPods returns the members that exist, by ordinal.
func (p *pass) memberPods(ctx context.Context) (map[int32]*corev1.Pod, error) {
	pods := map[int32]*corev1.Pod{}
	for ordinal := range *p.members.Spec.Replicas {
		switch pod, err := settle.Get[*corev1.Pod](ctx, p.Pass, p.key(memberName(p.db, ordinal))); {
		case err == nil:
			pods[ordinal] = pod
		case ignoreNotFound(err) != nil:
			return nil, err
		}
	}
	return pods, nil
}

// restart has the StatefulSet make pod again, from its latest template.
func (p *pass) restart(ctx context.Context, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	return ignoreNotFound(p.Delete(ctx, pod))
}

// isOutdated reports whether pod is of an earlier template than the last that the StatefulSet observed.
func (p *pass) isOutdated(pod *corev1.Pod) bool {
	return pod != nil && pod.Labels[appsv1.StatefulSetRevisionLabel] != p.members.Status.UpdateRevision
}

func isServing(pod *corev1.Pod) bool {
	if pod == nil || pod.DeletionTimestamp != nil {
		return false
	}
	ready, _ := readiness(pod)
	return ready
}

func readiness(pod *corev1.Pod) (ready bool, since time.Time) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.Status == corev1.ConditionTrue, c.LastTransitionTime.Time
		}
	}
	return false, pod.CreationTimestamp.Time
}
