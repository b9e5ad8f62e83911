package nodes

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle"
)

// runTime is how long a Pod that is meant to end, such as a Job's, runs before it succeeds.
const runTime = 2 * time.Second

// podRunner is the part of a kubelet that starts Pods and keeps their status.
func podRunner() settle.Controller[*corev1.Pod] {
	var pool addressPool
	return settle.Controller[*corev1.Pod]{
		Name:       "kubelet-pods",
		Manages:    isRunnable,
		MaxBackoff: maxBackoff,
		Reconcile: func(ctx context.Context, p *settle.Pass, pod *corev1.Pod) error {
			if err := pool.assign(ctx, p, pod); err != nil {
				return err
			}
			reportRunning(pod)
			if pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
				return nil
			}
			if left := runTime - time.Since(pod.Status.StartTime.Time); left > 0 {
				p.RecheckAfter(left)
			} else {
				reportExit(pod, exitSuccess)
			}
			return nil
		},
	}
}

// isRunnable waits for the node to be Ready, since until then a node controller marks its Pods as not ready.
func isRunnable(ctx context.Context, r settle.Reader, pod *corev1.Pod) (bool, error) {
	if pod.Spec.NodeName == "" || finished(pod) {
		return false, nil
	}
	node, err := settle.Get[*corev1.Node](ctx, r, settle.Key{Name: pod.Spec.NodeName})
	return err == nil && hasKubelet(node) && readiness(node) == corev1.ConditionTrue, ignoreNotFound(err)
}

// podReaper is the part of a kubelet that lets deleted Pods go. It works by node,
// because a controller of Pods would need a finalizer on each to see it terminate.
func podReaper() settle.Controller[*corev1.Node] {
	return settle.Controller[*corev1.Node]{
		Name:       "kubelet-deletions",
		Manages:    managesIf(hasKubelet),
		MaxBackoff: maxBackoff,
		Reconcile: func(ctx context.Context, p *settle.Pass, node *corev1.Node) error {
			pods, err := leaving(node.Name).list(ctx, p)
			for _, pod := range pods {
				err = errors.Join(err, reap(ctx, p, pod))
			}
			return err
		},
	}
}

func reap(ctx context.Context, p *settle.Pass, pod *corev1.Pod) error {
	// Only a Pod that a finalizer keeps, such as a Job's, stays to show how it ended.
	if len(pod.Finalizers) > 0 {
		if err := editStatus(ctx, p, pod, func() { reportExit(pod, exitTerminated) }); err != nil {
			return err
		}
	}
	return ignoreNotFound(p.Delete(ctx, pod, settle.GracePeriod(0)))
}
