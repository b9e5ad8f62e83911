package registry

import (
	"cmp"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// Delete removes an object, or marks it as terminating. It returns the object
// if a real server would, and otherwise a Status.
func (r *Registry) Delete(w Write, opts metav1.DeleteOptions) (kinds.Object, *metav1.Status, error) {
	live, err := r.admitDeletion(w, opts)
	for errors.Is(err, errOvertaken) {
		live, err = r.admitDeletion(w, opts)
	}
	if err != nil {
		return nil, nil, err
	}
	obj := kinds.Copy(live)
	if w.Kind.Storage.GroupResource() != corev1.Resource("events") {
		obj.SetFinalizers(withPolicy(w.Kind, obj.GetFinalizers(), opts))
	}

	stays, isFirst := isHeld(obj), live.GetDeletionTimestamp() == nil
	switch obj := obj.(type) {
	case *corev1.Namespace:
		if slices.Contains([]string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic}, obj.Name) {
			return nil, nil, apierrors.NewForbidden(w.Kind.Resource(), obj.Name, errors.New("this namespace may not be deleted"))
		}
		obj.DeletionTimestamp, obj.Status.Phase = cmp.Or(obj.DeletionTimestamp, new(metav1.Now())), corev1.NamespaceTerminating
		stays = stays || isFirst
	case *apiextensionsv1.CustomResourceDefinition:
		if isFirst {
			obj.DeletionTimestamp, stays = new(metav1.Now()), true
			obj.Finalizers = append(obj.Finalizers, apiextensionsv1.CustomResourceCleanupFinalizer)
		}
	case *corev1.Pod:
		if pending := gracePeriod(live); pending > 0 && (opts.GracePeriodSeconds == nil || *opts.GracePeriodSeconds >= pending) {
			return live, nil, nil
		}
		if !isFirst && gracePeriod(live) == 0 {
			break
		}
		grace := podGracePeriod(obj, opts)
		markDeleted(obj, grace)
		if stays = stays || grace > 0; !stays { // even so, watches see it terminating first
			if _, err := r.save(w, obj); err != nil {
				return nil, nil, err
			}
		}
	default:
		if isFirst {
			markDeleted(obj, 0)
		}
	}
	if stays {
		obj, err = r.save(w, obj)
		return obj, nil, err
	}
	if obj, err = r.remove(w); err != nil || w.Kind.Is(kinds.ReturnsDeleted) {
		return obj, nil, err
	}
	return nil, &metav1.Status{
		Status:  metav1.StatusSuccess,
		Details: &metav1.StatusDetails{Group: w.Kind.Group, Kind: w.Kind.Plural, Name: w.Key.Name, UID: obj.GetUID()},
	}, nil
}

// admitDeletion returns the object, if the preconditions and the webhooks let it be deleted.
func (r *Registry) admitDeletion(w Write, opts metav1.DeleteOptions) (kinds.Object, error) {
	live, err := r.Get(w.Kind, w.Key)
	if err != nil {
		return nil, err
	}
	if err := w.check(opts.Preconditions, live); err != nil || w.Subresource == kinds.Eviction { // which is admitted as such
		return live, err
	}
	if _, err := r.mutate(w, nil, live); err != nil {
		return nil, err
	}
	return live, r.approve(w, nil, live)
}

// withPolicy returns finalizers with the one, if any, that asks the garbage collector for the propagation policy.
func withPolicy(k *kinds.Kind, finalizers []string, opts metav1.DeleteOptions) []string {
	isPolicy := func(f string) bool {
		return f == metav1.FinalizerOrphanDependents || f == metav1.FinalizerDeleteDependents
	}
	var current, wanted string
	if i := slices.IndexFunc(finalizers, isPolicy); i >= 0 {
		current = finalizers[i]
	}
	switch orphan := opts.OrphanDependents; { //nolint:staticcheck // deprecated, yet honoured
	case orphan != nil:
		if *orphan {
			wanted = metav1.FinalizerOrphanDependents
		}
	case opts.PropagationPolicy != nil:
		wanted = map[metav1.DeletionPropagation]string{
			metav1.DeletePropagationOrphan:     metav1.FinalizerOrphanDependents,
			metav1.DeletePropagationForeground: metav1.FinalizerDeleteDependents,
		}[*opts.PropagationPolicy]
	case current != "":
		wanted = current
	case k.Is(kinds.OrphansByDefault):
		wanted = metav1.FinalizerOrphanDependents
	}
	if wanted == current {
		return finalizers
	}
	if finalizers = slices.DeleteFunc(finalizers, isPolicy); wanted != "" {
		finalizers = append(finalizers, wanted)
	}
	return finalizers
}

func gracePeriod(obj kinds.Object) int64 {
	return *cmp.Or(obj.GetDeletionGracePeriodSeconds(), new(int64))
}

func podGracePeriod(pod *corev1.Pod, opts metav1.DeleteOptions) int64 {
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if pod.DeletionTimestamp == nil && (pod.Spec.NodeName == "" || finished) {
		return 0
	}
	seconds := *cmp.Or(opts.GracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	if seconds < 0 {
		return 1
	}
	return seconds
}

// markDeleted starts obj's grace period, or shortens it.
func markDeleted(obj kinds.Object, grace int64) {
	start := time.Now()
	if deadline := obj.GetDeletionTimestamp(); deadline != nil {
		start = deadline.Add(-time.Duration(gracePeriod(obj)) * time.Second)
	} else if obj.GetGeneration() > 0 {
		obj.SetGeneration(obj.GetGeneration() + 1)
	}
	obj.SetDeletionTimestamp(&metav1.Time{Time: start.Add(time.Duration(grace) * time.Second)})
	obj.SetDeletionGracePeriodSeconds(&grace)
}
