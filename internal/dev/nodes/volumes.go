package nodes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
)

const (
	provisionerName = "settle-k8s.github.io/simulated"
	// provisionedBy keeps upstream's controller from reclaiming a volume itself.
	provisionedBy = "pv.kubernetes.io/provisioned-by"
)

func storageClass() *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: "simulated", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner: provisionerName,
	}
}

// provisioner makes a volume that holds nothing for each claim. Upstream's controller binds the two.
func provisioner() settle.Controller[*corev1.PersistentVolumeClaim] {
	return settle.Controller[*corev1.PersistentVolumeClaim]{
		Name:       "volume-provisioner",
		MaxBackoff: maxBackoff,
		// Upstream's controller names the provisioner once it has found no volume that fits.
		Manages: managesIf(func(claim *corev1.PersistentVolumeClaim) bool {
			return claim.Spec.VolumeName == "" && claim.Annotations["volume.kubernetes.io/storage-provisioner"] == provisionerName
		}),
		Reconcile: provision,
	}
}

func provision(ctx context.Context, p *settle.Pass, claim *corev1.PersistentVolumeClaim) error {
	name := "pvc-" + string(claim.UID)
	if _, err := settle.Get[*corev1.PersistentVolume](ctx, p, settle.Key{Name: name}); !apierrors.IsNotFound(err) {
		return err
	}
	if claim.Spec.StorageClassName == nil {
		return settle.Stalled("NoStorageClass", "set spec.storageClassName")
	}
	class, err := settle.Get[*storagev1.StorageClass](ctx, p, settle.Key{Name: *claim.Spec.StorageClassName})
	if err != nil {
		return err
	}
	return p.Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{provisionedBy: provisionerName}},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef:                      &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			PersistentVolumeSource:        corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/simulated/" + name}},
		},
	})
}

// reclaimer deletes the provisioner's volumes once their claims have gone.
func reclaimer() settle.Controller[*corev1.PersistentVolume] {
	return settle.Controller[*corev1.PersistentVolume]{
		Name:       "volume-reclaimer",
		MaxBackoff: maxBackoff,
		Manages:    managesIf(func(v *corev1.PersistentVolume) bool { return v.Annotations[provisionedBy] == provisionerName }),
		Reconcile: func(ctx context.Context, p *settle.Pass, v *corev1.PersistentVolume) error {
			if v.Status.Phase != corev1.VolumeReleased || v.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
				return nil
			}
			return ignoreNotFound(p.Delete(ctx, v, settle.IfUnchanged()))
		},
	}
}
