package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/settle-k8s/settle"
)

// scheduler binds Pods one at a time. It keeps nothing between passes: reads
// see its bindings, so it cannot give the same room out twice.
func scheduler() settle.Task {
	return settle.Task{
		Name:       "scheduler",
		Run:        schedule,
		MaxBackoff: maxBackoff,
		// Of the many changes to bound Pods, only these and deletions make room.
		Watches: []settle.Watcher{settle.Watch[*corev1.Pod]{Filter: func(before, after *corev1.Pod) bool {
			return finished(before) != finished(after) || settle.GenerationChanged(before, after)
		}}},
	}
}

func schedule(ctx context.Context, p *settle.Pass) error {
	pods, err := unscheduled.list(ctx, p)
	if err != nil || len(pods) == 0 {
		return err
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(scheduling.PodPriority(b), scheduling.PodPriority(a)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	hosts, err := listHosts(ctx, p)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		err = errors.Join(err, ignoreNotFound(place(ctx, p, pod, hosts)))
	}
	return err
}

func listHosts(ctx context.Context, r settle.Reader) ([]*host, error) {
	nodes, err := settle.List[*corev1.Node](ctx, r)
	if err != nil {
		return nil, err
	}
	var hosts []*host
	for _, node := range nodes {
		pods, err := occupying(node.Name).list(ctx, r, settle.Untracked())
		if err != nil {
			return nil, err
		}
		hosts = append(hosts, newHost(node, pods))
	}
	return hosts, nil
}

// place binds pod, or says on it why it cannot be.
func place(ctx context.Context, p *settle.Pass, pod *corev1.Pod, hosts []*host) error {
	obstacle, err := missingClaim(ctx, p, pod)
	if err != nil {
		return err
	}
	var chosen *host
	if obstacle == "" {
		chosen, obstacle = choose(pod, hosts)
	}
	if chosen != nil {
		chosen.admit(pod) // even if the binding fails, since it may yet have been stored
		binding := &corev1.Binding{Target: corev1.ObjectReference{Kind: "Node", Name: chosen.node.Name}}
		return p.Create(ctx, binding, settle.Subresource(pod, "binding"))
	}
	return editStatus(ctx, p, pod, func() {
		if pod.Spec.NodeName == "" {
			setPodCondition(pod, corev1.PodCondition{
				Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: obstacle,
			})
		}
	})
}

// missingClaim describes a claim that pod needs and cannot have. A claim need
// not be bound, so that workloads written for a cloud's StorageClass run too.
func missingClaim(ctx context.Context, r settle.Reader, pod *corev1.Pod) (string, error) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		name := volume.PersistentVolumeClaim.ClaimName
		switch claim, err := settle.Get[*corev1.PersistentVolumeClaim](ctx, r, settle.Key{Namespace: pod.Namespace, Name: name}); {
		case apierrors.IsNotFound(err):
			return fmt.Sprintf("PersistentVolumeClaim %q does not exist", name), nil
		case err != nil:
			return "", err
		case claim.DeletionTimestamp != nil:
			return fmt.Sprintf("PersistentVolumeClaim %q is being deleted", name), nil
		}
	}
	return "", nil
}
