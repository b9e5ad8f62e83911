package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
)

func newManager(cfg *rest.Config, opts settle.Options) (*settle.Manager, error) {
	opts.Name = "replicaset-example"
	mgr, err := settle.NewManager(cfg, opts)
	if err != nil {
		return nil, err
	}
	return mgr, settle.Register(mgr, settle.Controller[*appsv1.ReplicaSet]{
		Name:      "replicaset",
		Owns:      []settle.Object{&corev1.Pod{}},
		Reconcile: reconcile,
	})
}

// reconcile counts the Pods and makes up the difference. It keeps no record of
// what it has asked for: each list shows its earlier writes, however late the watch is.
func reconcile(ctx context.Context, p *settle.Pass, rs *appsv1.ReplicaSet) error {
	if err := claimPods(ctx, p, rs); err != nil {
		return err
	}
	pods, err := podsOf(ctx, p, rs)
	if err != nil {
		return err
	}
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !isActive(pod) })

	missing, failure := int(*rs.Spec.Replicas)-len(pods), "FailedCreate"
	if missing >= 0 {
		err = createPods(ctx, p, rs, missing)
	} else {
		err, failure = deletePods(ctx, p, pods, -missing), "FailedDelete"
	}
	setReplicaFailure(rs, failure, err)
	return errors.Join(err, countPods(ctx, p, rs))
}

// claimPods adopts the orphans that match the selector, and releases the Pods that no longer do.
func claimPods(ctx context.Context, p *settle.Pass, rs *appsv1.ReplicaSet) error {
	selector, err := metav1.LabelSelectorAsSelector(rs.Spec.Selector)
	if err != nil {
		return settle.Stalled("InvalidSelector", "%w", err)
	}
	owned, err := podsOf(ctx, p, rs)
	if err != nil {
		return err
	}
	matching, err := settle.List[*corev1.Pod](ctx, p, settle.InNamespace(rs.Namespace), settle.Matching(selector))
	if err != nil {
		return err
	}
	orphans := slices.DeleteFunc(matching, func(pod *corev1.Pod) bool { return metav1.GetControllerOf(pod) != nil })
	strays := slices.DeleteFunc(owned, func(pod *corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) })

	for _, pod := range slices.Concat(orphans, strays) {
		// If the Pod has changed, Edit calls this again on the new version. So decide inside it.
		err := p.Edit(ctx, pod, func() error {
			if !selector.Matches(labels.Set(pod.Labels)) {
				pod.OwnerReferences = slices.DeleteFunc(pod.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == rs.UID })
			} else if metav1.GetControllerOf(pod) == nil && isActive(pod) {
				return p.Own(pod)
			}
			return nil
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func podsOf(ctx context.Context, r settle.Reader, rs *appsv1.ReplicaSet) ([]*corev1.Pod, error) {
	pods, err := settle.List[*corev1.Pod](ctx, r, settle.InNamespace(rs.Namespace), settle.OwnedBy(rs))
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !metav1.IsControlledBy(pod, rs) }), err
}

func createPods(ctx context.Context, p *settle.Pass, rs *appsv1.ReplicaSet, count int) error {
	for range count {
		template := rs.Spec.Template.DeepCopy()
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{GenerateName: rs.Name + "-", Labels: template.Labels, Annotations: template.Annotations, Finalizers: template.Finalizers},
			Spec:       template.Spec,
		}
		if err := p.Own(pod); err != nil {
			return err
		}
		if err := p.Create(ctx, pod); err != nil {
			return err
		}
	}
	return nil
}

// deletePods deletes those that will be missed least.
func deletePods(ctx context.Context, p *settle.Pass, pods []*corev1.Pod, count int) error {
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(
			cmp.Compare(progress(a), progress(b)),
			cmp.Compare(deletionCost(a), deletionCost(b)),
			b.CreationTimestamp.Compare(a.CreationTimestamp.Time),
		)
	})
	for _, pod := range pods[:count] {
		if err := p.Delete(ctx, pod); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// progress ranks a Pod by how far it has come: unscheduled, scheduled, running, ready.
func progress(pod *corev1.Pod) int {
	switch _, ready := readySince(pod); {
	case ready:
		return 3
	case pod.Status.Phase == corev1.PodRunning:
		return 2
	case pod.Spec.NodeName != "":
		return 1
	}
	return 0
}

func deletionCost(pod *corev1.Pod) int {
	cost, _ := strconv.Atoi(pod.Annotations[corev1.PodDeletionCost]) // the server has checked it, and none means 0
	return cost
}
