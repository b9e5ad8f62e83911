package registry

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// admitGrowth refuses to grow a claim whose StorageClass does not allow it. A class that is not stored does.
func (r *Registry) admitGrowth(w Write, obj, old kinds.Object) error {
	claim, ok := obj.(*corev1.PersistentVolumeClaim)
	if !ok || claim.Spec.StorageClassName == nil {
		return nil
	}
	classes := r.Builtin(storagev1.GroupName, "storageclasses")
	class, ok := r.Stored(classes, types.NamespacedName{Name: *claim.Spec.StorageClassName}).(*storagev1.StorageClass)
	if !ok || class.AllowVolumeExpansion != nil && *class.AllowVolumeExpansion ||
		claim.Spec.Resources.Requests.Storage().Cmp(*old.(*corev1.PersistentVolumeClaim).Spec.Resources.Requests.Storage()) <= 0 {
		return nil
	}
	return apierrors.NewForbidden(w.Kind.Resource(), claim.Name,
		errors.New("only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize"))
}
