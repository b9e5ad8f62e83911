package nodes

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
)

// missedHeartbeats is how many heartbeats a Lease is good for.
const missedHeartbeats = 4

// heartbeat is the part of a kubelet that renews its Lease and reports on its Node.
func heartbeat(interval time.Duration) settle.Controller[*corev1.Node] {
	return settle.Controller[*corev1.Node]{
		Name:       "kubelet-heartbeat",
		Manages:    managesIf(hasKubelet),
		MaxBackoff: maxBackoff,
		Reconcile: func(ctx context.Context, p *settle.Pass, node *corev1.Node) error {
			p.RecheckAfter(interval)
			if err := p.Apply(ctx, renewedLease(node, missedHeartbeats*interval), settle.Force()); err != nil {
				return err
			}
			reportHealthy(node)
			return nil
		},
	}
}

func renewedLease(node *corev1.Node, duration time.Duration) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       corev1.NamespaceNodeLease,
			Name:            node.Name,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       new(node.Name),
			LeaseDurationSeconds: new(int32(max(1, duration.Seconds()))),
			RenewTime:            new(metav1.NowMicro()),
		},
	}
}

// reportHealthy keeps a capacity that the node has, so that users can choose their own.
func reportHealthy(node *corev1.Node) {
	status := &node.Status
	if len(status.Capacity) == 0 {
		status.Capacity = defaultCapacity()
	}
	if len(status.Allocatable) == 0 {
		status.Allocatable = status.Capacity.DeepCopy()
	}
	status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeAddress}}
	for _, pressure := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		setNodeCondition(node, corev1.NodeCondition{Type: pressure, Status: corev1.ConditionFalse, Reason: "Simulated"})
	}
	setNodeCondition(node, corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "This node is simulated. It runs no containers.",
	})
}
