package standins

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

func claimName(template corev1.PersistentVolumeClaim, pod string) string {
	return template.Name + "-" + pod
}

func (s *setStep) claim(name string) (*kinds.Kind, *corev1.PersistentVolumeClaim) {
	k := s.registry.Builtin(corev1.GroupName, "persistentvolumeclaims")
	claim, _ := s.registry.Stored(k, types.NamespacedName{Namespace: s.set.Namespace, Name: name}).(*corev1.PersistentVolumeClaim)
	return k, claim
}

// createClaims reports whether a Pod that is yet to be made has its claims. One that is on its way out must go first.
func (s *setStep) createClaims(pod string) (usable bool) {
	for _, template := range s.set.Spec.VolumeClaimTemplates {
		k, claim := s.claim(claimName(template, pod))
		if claim != nil {
			if claim.DeletionTimestamp != nil || slices.ContainsFunc(claim.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == "Pod" && ref.Name == pod }) {
				return false
			}
			continue
		}
		claim = template.DeepCopy()
		claim.Namespace, claim.Name = s.set.Namespace, claimName(template, pod)
		if selector := s.set.Spec.Selector; selector != nil {
			claim.Labels = labels.Merge(claim.Labels, selector.MatchLabels)
		}
		if s.create(k, claim) != nil {
			return false
		}
	}
	return true
}

// applyRetention gives a Pod's claims the owner that the retention policy asks for, and leaves the rest to the garbage collector.
func (s *setStep) applyRetention(pod *corev1.Pod, surplus bool) {
	const deletes = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	var owner kinds.Object
	switch policy := s.set.Spec.PersistentVolumeClaimRetentionPolicy; {
	case surplus && policy.WhenScaled == deletes:
		owner = pod
	case policy.WhenDeleted == deletes:
		owner = s.set
	}
	for _, template := range s.set.Spec.VolumeClaimTemplates {
		k, claim := s.claim(claimName(template, pod.Name))
		if claim == nil || owner != nil && metav1.IsControlledBy(claim, owner) {
			continue
		}
		change(s.Controllers, toObject(k), claim, func(claim *corev1.PersistentVolumeClaim) {
			claim.OwnerReferences = without(claim.OwnerReferences, pod.UID, s.set.UID)
			if owner != nil && metav1.GetControllerOfNoCopy(claim) == nil {
				claim.OwnerReferences = append(claim.OwnerReferences, controllerRef(owner))
			}
		})
	}
}

// bindClaims binds each claim that leaves the choice of a volume to the cluster once a Pod
// uses it, as WaitForFirstConsumer does, and grows it on request. It stores no volumes.
func (c *Controllers) bindClaims() {
	k, claims := list[*corev1.PersistentVolumeClaim](c, corev1.GroupName, "persistentvolumeclaims")
	_, pods := list[*corev1.Pod](c, corev1.GroupName, "pods")
	used := map[types.NamespacedName]bool{}
	for _, pod := range pods {
		for _, volume := range pod.Spec.Volumes {
			if source := volume.PersistentVolumeClaim; source != nil {
				used[types.NamespacedName{Namespace: pod.Namespace, Name: source.ClaimName}] = true
			}
		}
	}
	for _, claim := range claims {
		spec, size := claim.Spec, *claim.Spec.Resources.Requests.Storage()
		static := spec.VolumeName != "" || spec.StorageClassName != nil && *spec.StorageClassName == ""
		grows := claim.Status.Phase == corev1.ClaimBound && size.Cmp(*claim.Status.Capacity.Storage()) > 0
		binds := claim.Status.Phase == corev1.ClaimPending && used[registry.KeyOf(claim)]
		if !static && claim.DeletionTimestamp == nil && (binds || grows) {
			change(c, toStatus(k), claim, func(claim *corev1.PersistentVolumeClaim) {
				claim.Status.Phase, claim.Status.AccessModes = corev1.ClaimBound, claim.Spec.AccessModes
				claim.Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: size}
			})
		}
	}
}
