package kinds

import (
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

// Validate checks metadata, replica counts and immutable data. The rest of
// upstream's validation is in k8s.io/kubernetes, which is not a library.
func (b builtin) Validate(obj, old Object, _ string) field.ErrorList {
	errs := validateMetadata(b.kind, obj, old, b.nameRule())
	if slices.Contains([]string{corev1.GroupName, appsv1.GroupName, batchv1.GroupName}, b.kind.Group) {
		standard := []string{metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents, string(corev1.FinalizerKubernetes)}
		for i, name := range obj.GetFinalizers() {
			if !strings.Contains(name, "/") && !slices.Contains(standard, name) {
				errs = append(errs, field.Invalid(field.NewPath("metadata", "finalizers").Index(i), name, "name is neither a standard finalizer name nor is it fully qualified"))
			}
		}
	}
	replicas := func(n int32) field.ErrorList {
		return validation.ValidateNonnegativeField(int64(n), field.NewPath("spec", "replicas"))
	}
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		errs = append(errs, replicas(*obj.Spec.Replicas)...)
	case *appsv1.ReplicaSet:
		errs = append(errs, replicas(*obj.Spec.Replicas)...)
	case *appsv1.StatefulSet:
		errs = append(errs, replicas(*obj.Spec.Replicas)...)
	case *corev1.ConfigMap:
		if old, ok := old.(*corev1.ConfigMap); ok && old.Immutable != nil && *old.Immutable {
			errs = slices.Concat(errs, frozen("immutable", obj.Immutable, old.Immutable), frozen("data", obj.Data, old.Data), frozen("binaryData", obj.BinaryData, old.BinaryData))
		}
	case *corev1.Secret:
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
