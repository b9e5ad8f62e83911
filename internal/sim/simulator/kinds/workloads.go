package kinds

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func inSpec(names ...string) *field.Path { return field.NewPath("spec", names...) }

// immutable refuses a change to a field of the spec.
func immutable[T any](name string, value, old T) field.ErrorList {
	return validation.ValidateImmutableField(value, old, inSpec(name))
}

func forbiddenIf(broken bool, at *field.Path, detail string) field.ErrorList {
	if !broken {
		return nil
	}
	return field.ErrorList{field.Forbidden(at, detail)}
}

func invalidIf[T any](broken bool, at *field.Path, value T, detail string) field.ErrorList {
	if !broken {
		return nil
	}
	return field.ErrorList{field.Invalid(at, value, detail)}
}

func validateReplicas(n *int32) field.ErrorList {
	return validation.ValidateNonnegativeField(int64(*n), inSpec("replicas"))
}

func validateSelector(selector *metav1.LabelSelector, template corev1.PodTemplateSpec) field.ErrorList {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return field.ErrorList{field.Invalid(inSpec("selector"), selector, "invalid label selector")}
	}
	return invalidIf(selector != nil && !parsed.Matches(labels.Set(template.Labels)),
		inSpec("template", "metadata", "labels"), template.Labels, "`selector` does not match template `labels`")
}

// In the functions below, old is the object itself if that is new.

func validateDeployment(spec, old *appsv1.DeploymentSpec) field.ErrorList {
	return slices.Concat(
		validateReplicas(spec.Replicas),
		validateSelector(spec.Selector, spec.Template),
		immutable("selector", spec.Selector, old.Selector),
		forbiddenIf(spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && spec.Strategy.RollingUpdate != nil,
			inSpec("strategy", "rollingUpdate"), "may not be specified when strategy `type` is 'Recreate'"),
	)
}

func validateStatefulSet(spec, old *appsv1.StatefulSetSpec) field.ErrorList {
	strategy := spec.UpdateStrategy
	return slices.Concat(
		validateReplicas(spec.Replicas),
		validateSelector(spec.Selector, spec.Template),
		immutable("selector", spec.Selector, old.Selector),
		immutable("volumeClaimTemplates", spec.VolumeClaimTemplates, old.VolumeClaimTemplates),
		immutable("serviceName", spec.ServiceName, old.ServiceName),
		immutable("podManagementPolicy", spec.PodManagementPolicy, old.PodManagementPolicy),
		invalidIf(strategy.Type == appsv1.OnDeleteStatefulSetStrategyType && strategy.RollingUpdate != nil,
			inSpec("updateStrategy", "rollingUpdate"), strategy.RollingUpdate, "only allowed for updateStrategy 'RollingUpdate'"),
	)
}

// generateSelector gives a new Job the labels that tell its Pods from those of any other.
func generateSelector(job *batchv1.Job) {
	if *job.Spec.ManualSelector {
		return
	}
	template := &job.Spec.Template.ObjectMeta
	uid := string(job.UID)
	for key, value := range map[string]string{"job-name": job.Name, batchv1.JobNameLabel: job.Name, "controller-uid": uid, batchv1.ControllerUidLabel: uid} {
		metav1.SetMetaDataLabel(template, key, cmp.Or(template.Labels[key], value))
	}
	pointTo(&job.Spec.Selector, metav1.LabelSelector{})
	job.Spec.Selector.MatchLabels = labels.Merge(labels.Set{batchv1.ControllerUidLabel: uid}, job.Spec.Selector.MatchLabels)
}

func validateJob(job, oldJob *batchv1.Job) field.ErrorList {
	spec, old := &job.Spec, &oldJob.Spec
	errs := slices.Concat(
		validateSelector(spec.Selector, spec.Template),
		immutable("selector", spec.Selector, old.Selector),
		immutable("completionMode", spec.CompletionMode, old.CompletionMode),
		immutable("podFailurePolicy", spec.PodFailurePolicy, old.PodFailurePolicy),
		immutable("backoffLimitPerIndex", spec.BackoffLimitPerIndex, old.BackoffLimitPerIndex),
		immutable("managedBy", spec.ManagedBy, old.ManagedBy),
		immutable("successPolicy", spec.SuccessPolicy, old.SuccessPolicy),
	)
	if *spec.CompletionMode != batchv1.IndexedCompletion || !equality.Semantic.DeepEqual(spec.Completions, spec.Parallelism) {
		errs = append(errs, immutable("completions", spec.Completions, old.Completions)...)
	}
	resumable := slices.ContainsFunc(oldJob.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Type == batchv1.JobSuspended && c.Status == corev1.ConditionTrue
	})
	if !*old.Suspend || oldJob.Status.Active > 0 || oldJob.Status.StartTime != nil && !resumable {
		return append(errs, immutable("template", spec.Template, old.Template)...)
	}
	return append(errs, invalidIf(!equality.Semantic.DeepEqual(fixedWhileSuspended(&spec.Template.Spec), fixedWhileSuspended(&old.Template.Spec)),
		inSpec("template", "spec"), field.OmitValueType{}, "field is immutable")...)
}

// fixedWhileSuspended returns a copy of spec without what may change in a suspended Job.
func fixedWhileSuspended(spec *corev1.PodSpec) *corev1.PodSpec {
	spec = spec.DeepCopy()
	dropPlacement(spec)
	spec.Tolerations, spec.SchedulingGates = nil, nil
	for _, c := range containersOf(spec) {
		c.Resources = corev1.ResourceRequirements{}
	}
	return spec
}

func dropPlacement(spec *corev1.PodSpec) {
	pointTo(&spec.Affinity, corev1.Affinity{})
	spec.NodeSelector, spec.Affinity.NodeAffinity = nil, nil
}

func validatePod(spec, old *corev1.PodSpec) field.ErrorList {
	if spec == old {
		return nil
	}
	if len(spec.Containers) != len(old.Containers) {
		return forbiddenIf(true, inSpec("containers"), "pod updates may not add or remove containers")
	}
	if len(spec.InitContainers) != len(old.InitContainers) {
		return forbiddenIf(true, inSpec("initContainers"), "pod updates may not add or remove containers")
	}
	fixed := func(spec *corev1.PodSpec) *corev1.PodSpec {
		if spec = spec.DeepCopy(); len(old.SchedulingGates) > 0 {
			dropPlacement(spec)
		}
		spec.ActiveDeadlineSeconds, spec.Tolerations, spec.SchedulingGates = nil, nil, nil
		for _, c := range containersOf(spec) {
			c.Image = ""
		}
		return spec
	}
	return forbiddenIf(!equality.Semantic.DeepEqual(fixed(spec), fixed(old)), inSpec(),
		"pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations`")
}

func validateClaim(claim, old *corev1.PersistentVolumeClaim) field.ErrorList {
	allowed := old.Spec.DeepCopy()
	orDefault(&allowed.VolumeName, claim.Spec.VolumeName)
	orDefault(&allowed.StorageClassName, claim.Spec.StorageClassName)
	size := claim.Spec.Resources.Requests.Storage()
	if old.Status.Phase == corev1.ClaimBound {
		if allowed.VolumeAttributesClassName = claim.Spec.VolumeAttributesClassName; allowed.Resources.Requests != nil {
			allowed.Resources.Requests[corev1.ResourceStorage] = *size
		}
	}
	return slices.Concat(
		forbiddenIf(!equality.Semantic.DeepEqual(&claim.Spec, allowed), inSpec(),
			"spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims"),
		forbiddenIf(size.Cmp(*old.Spec.Resources.Requests.Storage()) < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0,
			inSpec("resources", "requests", "storage"), "field can not be less than status.capacity"),
		validation.ValidateImmutableField(claim.Spec.VolumeMode, old.Spec.VolumeMode, field.NewPath("volumeMode")),
	)
}
