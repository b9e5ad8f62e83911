package kinds

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Validate checks metadata, what may not change, and the fields that an update can leave at odds
// with each other. The rest of upstream's validation is in k8s.io/kubernetes, which is not a library.
func (b builtin) Validate(obj, old Object, subresource string) field.ErrorList {
	errs := validateMetadata(b.kind, obj, old, b.nameRule())
	if slices.Contains([]string{corev1.GroupName, appsv1.GroupName, batchv1.GroupName}, b.kind.Group) {
		standard := []string{metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents, string(corev1.FinalizerKubernetes)}
		for i, name := range obj.GetFinalizers() {
			if !strings.Contains(name, "/") && !slices.Contains(standard, name) {
				errs = append(errs, field.Invalid(field.NewPath("metadata", "finalizers").Index(i), name, "name is neither a standard finalizer name nor is it fully qualified"))
			}
		}
	}
	if subresource == Status {
		return errs
	}
	errs = append(errs, validateChoices(obj)...)
	before := cmp.Or(old, obj)
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		errs = append(errs, validateDeployment(&obj.Spec, &before.(*appsv1.Deployment).Spec)...)
	case *appsv1.ReplicaSet:
		errs = slices.Concat(errs, validateReplicas(obj.Spec.Replicas), validateSelector(obj.Spec.Selector, obj.Spec.Template),
			immutable("selector", obj.Spec.Selector, before.(*appsv1.ReplicaSet).Spec.Selector))
	case *appsv1.DaemonSet:
		errs = slices.Concat(errs, validateSelector(obj.Spec.Selector, obj.Spec.Template),
			immutable("selector", obj.Spec.Selector, before.(*appsv1.DaemonSet).Spec.Selector))
	case *appsv1.StatefulSet:
		errs = append(errs, validateStatefulSet(&obj.Spec, &before.(*appsv1.StatefulSet).Spec)...)
	case *batchv1.Job:
		errs = append(errs, validateJob(obj, before.(*batchv1.Job))...)
	case *corev1.Pod:
		errs = append(errs, validatePod(&obj.Spec, &before.(*corev1.Pod).Spec)...)
	case *corev1.Service:
		errs = append(errs, validateService(&obj.Spec, &before.(*corev1.Service).Spec)...)
	case *corev1.PersistentVolumeClaim:
		errs = append(errs, validateClaim(obj, before.(*corev1.PersistentVolumeClaim))...)
	case *rbacv1.RoleBinding:
		errs = append(errs, validation.ValidateImmutableField(obj.RoleRef, before.(*rbacv1.RoleBinding).RoleRef, field.NewPath("roleRef"))...)
	case *rbacv1.ClusterRoleBinding:
		errs = append(errs, validation.ValidateImmutableField(obj.RoleRef, before.(*rbacv1.ClusterRoleBinding).RoleRef, field.NewPath("roleRef"))...)
	case *corev1.ConfigMap:
		if old, ok := old.(*corev1.ConfigMap); ok && old.Immutable != nil && *old.Immutable {
			errs = slices.Concat(errs, frozen("immutable", obj.Immutable, old.Immutable), frozen("data", obj.Data, old.Data), frozen("binaryData", obj.BinaryData, old.BinaryData))
		}
	case *corev1.Secret:
		errs = append(errs, validation.ValidateImmutableField(obj.Type, before.(*corev1.Secret).Type, field.NewPath("type"))...)
		if old, ok := old.(*corev1.Secret); ok && old.Immutable != nil && *old.Immutable {
			errs = slices.Concat(errs, frozen("immutable", obj.Immutable, old.Immutable), frozen("data", obj.Data, old.Data))
		}
	}
	return errs
}

func frozen[T any](name string, value, old T) field.ErrorList {
	if equality.Semantic.DeepEqual(value, old) {
		return nil
	}
	return field.ErrorList{field.Forbidden(field.NewPath(name), "field is immutable when `immutable` is set")}
}

func (b builtin) nameRule() validation.ValidateNameFunc {
	switch {
	case b.kind.Kind == "Namespace", b.kind.Kind == "Service", b.kind.Kind == "StatefulSet":
		return validation.NameIsDNSLabel
	case b.kind.Group == rbacv1.GroupName, b.kind.Kind == "Event", b.kind.Kind == "PodDisruptionBudget", b.kind.Kind == "CertificateSigningRequest":
		return func(name string, _ bool) []string { return content.IsPathSegmentName(name) }
	}
	return validation.NameIsDNSSubdomain
}

func validateMetadata(k *Kind, obj, old Object, nameRule validation.ValidateNameFunc) field.ErrorList {
	at := field.NewPath("metadata")
	errs := validation.ValidateObjectMetaAccessor(obj, !k.Is(ClusterScoped), nameRule, at)
	if old != nil {
		errs = append(errs, validation.ValidateObjectMetaAccessorUpdate(obj, old, at)...)
	}
	return errs
}
