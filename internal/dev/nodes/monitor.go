package nodes

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
)

// monitor is the half of the node controller that notices a silent kubelet. It
// marks the node and its Pods as not ready, and taints the node.
func monitor(interval time.Duration) settle.Controller[*corev1.Node] {
	heard := &listener{last: map[string]beat{}}
	return settle.Controller[*corev1.Node]{
		Name:       "node-monitor",
		Manages:    managesIf(isSimulated),
		MaxBackoff: maxBackoff,
		Gone:       func(_ context.Context, key settle.Key) error { heard.forget(key.Name); return nil },
		Reconcile: func(ctx context.Context, p *settle.Pass, node *corev1.Node) error {
			p.RecheckAfter(interval)
			silence, err := heard.silence(ctx, p, node.Name)
			if err != nil {
				return err
			}
			if silence > missedHeartbeats*interval {
				setNodeCondition(node, corev1.NodeCondition{
					Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Reason: "NodeStatusUnknown", Message: "The kubelet's heartbeat has stopped.",
				})
				if err := p.Checkpoint(ctx); err != nil { // the cause shows before its effects
					return err
				}
			}
			return errors.Join(p.Edit(ctx, node, func() error { setHealthTaints(node); return nil }), markPodsNotReady(ctx, p, node))
		},
	}
}

// A listener times silences by its own clock, and only while it can reach the
// server. So neither an outage nor a reopened cluster looks like a dead node.
type listener struct {
	mu   sync.Mutex
	last map[string]beat
}

type beat struct {
	resourceVersion string // of the Lease; empty if there is none
	heardAt         time.Time
}

func (l *listener) silence(ctx context.Context, r settle.Reader, node string) (time.Duration, error) {
	key := settle.Key{Namespace: corev1.NamespaceNodeLease, Name: node}
	lease, err := settle.Get[*coordinationv1.Lease](ctx, r, key, settle.Live(), settle.Untracked())
	if ignoreNotFound(err) != nil {
		l.forget(node)
		return 0, err
	}
	now := beat{heardAt: time.Now()}
	if err == nil {
		now.resourceVersion = lease.ResourceVersion
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if last, known := l.last[node]; known && last.resourceVersion == now.resourceVersion {
		return now.heardAt.Sub(last.heardAt), nil
	}
	l.last[node] = now
	return 0, nil
}

func (l *listener) forget(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.last, node)
}

// setHealthTaints makes the taints follow the Ready condition. Those that stay keep their times.
func setHealthTaints(node *corev1.Node) {
	key := map[corev1.ConditionStatus]string{
		corev1.ConditionFalse:   corev1.TaintNodeNotReady,
		corev1.ConditionUnknown: corev1.TaintNodeUnreachable,
	}[readiness(node)]
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return isHealthTaint(t) && t.Key != key })
	for _, effect := range []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute} {
		taint := corev1.Taint{Key: key, Effect: effect, TimeAdded: new(metav1.Now())}
		if key != "" && !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	}
}

func markPodsNotReady(ctx context.Context, p *settle.Pass, node *corev1.Node) error {
	if readiness(node) == corev1.ConditionTrue {
		return nil
	}
	pods, err := occupying(node.Name).list(ctx, p)
	for _, pod := range pods {
		err = errors.Join(err, editStatus(ctx, p, pod, func() {
			setPodCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, Reason: "NodeNotReady"})
		}))
	}
	return err
}
