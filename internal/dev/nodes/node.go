package nodes

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
)

func isSimulated(node *corev1.Node) bool { return node.Labels[SimulatedLabel] == "true" }

func hasKubelet(node *corev1.Node) bool {
	return isSimulated(node) && node.Annotations[StoppedAnnotation] != "true"
}

// managesIf makes a Controller.Manages that looks at nothing but the object.
func managesIf[T settle.Object](test func(T) bool) func(context.Context, settle.Reader, T) (bool, error) {
	return func(_ context.Context, _ settle.Reader, obj T) (bool, error) { return test(obj), nil }
}

// readiness returns the status of the node's Ready condition, which is empty if it has none.
func readiness(node *corev1.Node) corev1.ConditionStatus {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.Status
		}
	}
	return ""
}

// setNodeCondition changes nothing if the condition has that status already.
func setNodeCondition(node *corev1.Node, c corev1.NodeCondition) {
	now := metav1.Now()
	c.LastHeartbeatTime, c.LastTransitionTime = now, now
	i := slices.IndexFunc(node.Status.Conditions, func(old corev1.NodeCondition) bool { return old.Type == c.Type })
	if i < 0 {
		node.Status.Conditions = append(node.Status.Conditions, c)
	} else if node.Status.Conditions[i].Status != c.Status {
		node.Status.Conditions[i] = c
	}
}

// isHealthTaint reports whether taint is one that follows the Ready condition.
func isHealthTaint(taint corev1.Taint) bool {
	return taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
}
