package nodes

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
)

// evictor is the half of the node controller that deletes Pods whose toleration of a NoExecute taint has run out.
func evictor() settle.Controller[*corev1.Node] {
	return settle.Controller[*corev1.Node]{
		Name:       "node-evictor",
		MaxBackoff: maxBackoff,
		Manages: managesIf(func(node *corev1.Node) bool {
			return isSimulated(node) && slices.ContainsFunc(node.Spec.Taints, evicts)
		}),
		Reconcile: evictPods,
	}
}

func evicts(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoExecute }

func evictPods(ctx context.Context, p *settle.Pass, node *corev1.Node) error {
	if err := p.Edit(ctx, node, func() error { dateTaints(node); return nil }); err != nil {
		return err
	}
	pods, err := occupying(node.Name).list(ctx, p)
	for _, pod := range pods {
		switch deadline, limited := evictionTime(pod, node.Spec.Taints); {
		case !limited || pod.DeletionTimestamp != nil:
		case time.Now().Before(deadline):
			p.RecheckAfter(time.Until(deadline))
		default:
			err = errors.Join(err, evict(ctx, p, pod))
		}
	}
	return err
}

// dateTaints records when tolerations began to run, which kubectl taint does not.
func dateTaints(node *corev1.Node) {
	for i, taint := range node.Spec.Taints {
		if evicts(taint) && taint.TimeAdded == nil {
			node.Spec.Taints[i].TimeAdded = new(metav1.Now())
		}
	}
}

// evictionTime returns when pod must leave a node with these dated taints, if it ever must.
func evictionTime(pod *corev1.Pod, taints []corev1.Taint) (deadline time.Time, limited bool) {
	var deadlines []time.Time
	for _, taint := range taints {
		switch t := toleration(pod, taint); {
		case !evicts(taint):
		case t == nil:
			return time.Time{}, true
		case t.TolerationSeconds != nil:
			since := slices.MaxFunc([]time.Time{taint.TimeAdded.Time, pod.CreationTimestamp.Time}, time.Time.Compare)
			seconds := min(max(*t.TolerationSeconds, 0), math.MaxInt32) // more would overflow a Duration
			deadlines = append(deadlines, since.Add(time.Duration(seconds)*time.Second))
		}
	}
	if len(deadlines) == 0 {
		return time.Time{}, false
	}
	return slices.MinFunc(deadlines, time.Time.Compare), true
}

func evict(ctx context.Context, p *settle.Pass, pod *corev1.Pod) error {
	err := editStatus(ctx, p, pod, func() {
		setPodCondition(pod, corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "DeletionByTaintManager", Message: "The node has a NoExecute taint.",
		})
	})
	if err != nil {
		return err
	}
	return ignoreNotFound(p.Delete(ctx, pod))
}
