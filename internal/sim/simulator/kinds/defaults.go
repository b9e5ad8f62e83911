package kinds

import (
	"math"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// orDefault sets a field that has its zero value.
func orDefault[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}

// pointTo sets a field that is nil.
func pointTo[T any](field **T, value T) {
	if *field == nil {
		*field = &value
	}
}

// Default stands for upstream's functions, which are in k8s.io/kubernetes and so in no library.
func (builtin) Default(obj Object) {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		defaultDeployment(&obj.Spec)
	case *appsv1.ReplicaSet:
		pointTo(&obj.Spec.Replicas, 1)
		defaultPodSpec(&obj.Spec.Template.Spec)
	case *appsv1.StatefulSet:
		defaultStatefulSet(&obj.Spec)
	case *appsv1.DaemonSet:
		defaultDaemonSet(&obj.Spec)
	case *batchv1.Job:
		defaultJob(obj)
	case *batchv1.CronJob:
		orDefault(&obj.Spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
		pointTo(&obj.Spec.Suspend, false)
		pointTo(&obj.Spec.SuccessfulJobsHistoryLimit, 3)
		pointTo(&obj.Spec.FailedJobsHistoryLimit, 1)
		defaultJobTemplate(&obj.Spec.JobTemplate.Spec)
	case *corev1.Pod:
		defaultPod(obj)
	case *corev1.PodTemplate:
		defaultPodSpec(&obj.Template.Spec)
	case *corev1.Service:
		defaultService(obj)
	case *corev1.PersistentVolumeClaim:
		defaultClaim(obj)
	case *corev1.PersistentVolume:
		orDefault(&obj.Status.Phase, corev1.VolumePending)
		orDefault(&obj.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
		pointTo(&obj.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	case *discoveryv1.EndpointSlice:
		for i := range obj.Ports {
			pointTo(&obj.Ports[i].Name, "")
			pointTo(&obj.Ports[i].Protocol, corev1.ProtocolTCP)
		}
	case *rbacv1.RoleBinding:
		defaultBinding(&obj.RoleRef, obj.Subjects)
	case *rbacv1.ClusterRoleBinding:
		defaultBinding(&obj.RoleRef, obj.Subjects)
	case *apiextensionsv1.CustomResourceDefinition:
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(obj)
	case *corev1.Namespace:
		labelWithName(obj)
	case *corev1.Secret:
		orDefault(&obj.Type, corev1.SecretTypeOpaque)
		for key, value := range obj.StringData {
			if obj.Data == nil {
				obj.Data = map[string][]byte{}
			}
			obj.Data[key] = []byte(value)
		}
		obj.StringData = nil
	}
}

func defaultDeployment(spec *appsv1.DeploymentSpec) {
	pointTo(&spec.Replicas, 1)
	pointTo(&spec.RevisionHistoryLimit, 10)
	pointTo(&spec.ProgressDeadlineSeconds, 600)
	strategy := &spec.Strategy
	if orDefault(&strategy.Type, appsv1.RollingUpdateDeploymentStrategyType); strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		pointTo(&strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		pointTo(&strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
		pointTo(&strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
	}
	defaultPodSpec(&spec.Template.Spec)
}

func defaultDaemonSet(spec *appsv1.DaemonSetSpec) {
	pointTo(&spec.RevisionHistoryLimit, 10)
	strategy := &spec.UpdateStrategy
	if orDefault(&strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType); strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		pointTo(&strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		pointTo(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
		pointTo(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
	}
	defaultPodSpec(&spec.Template.Spec)
}

func defaultStatefulSet(spec *appsv1.StatefulSetSpec) {
	pointTo(&spec.Replicas, 1)
	pointTo(&spec.RevisionHistoryLimit, 10)
	orDefault(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	strategy := &spec.UpdateStrategy
	if strategy.Type == "" { // one that names its type gets no rollingUpdate
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		pointTo(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
		pointTo(&strategy.RollingUpdate.Partition, 0)
		pointTo(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
	}
	pointTo(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	orDefault(&spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	orDefault(&spec.PersistentVolumeClaimRetentionPolicy.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	for i := range spec.VolumeClaimTemplates {
		claim := &spec.VolumeClaimTemplates[i]
		claim.APIVersion, claim.Kind = "v1", "PersistentVolumeClaim"
		defaultClaim(claim)
	}
	defaultPodSpec(&spec.Template.Spec)
}

func defaultJob(job *batchv1.Job) {
	spec := &job.Spec
	if spec.Parallelism == nil {
		pointTo(&spec.Completions, 1)
	}
	pointTo(&spec.Parallelism, 1)
	if spec.BackoffLimitPerIndex != nil {
		pointTo(&spec.BackoffLimit, math.MaxInt32)
	}
	pointTo(&spec.BackoffLimit, 6)
	if spec.PodFailurePolicy != nil {
		pointTo(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	pointTo(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	pointTo(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	pointTo(&spec.Suspend, false)
	pointTo(&spec.ManualSelector, false)
	if len(job.Labels) == 0 && spec.Template.Labels != nil {
		job.Labels = spec.Template.Labels // one map, as upstream has it, so both get the generated labels
	}
	defaultJobTemplate(spec)
}

// defaultJobTemplate sets those of a Job's defaults that a CronJob's template gets too.
func defaultJobTemplate(spec *batchv1.JobSpec) {
	if policy := spec.PodFailurePolicy; policy != nil {
		for _, rule := range policy.Rules {
			for i := range rule.OnPodConditions {
				orDefault(&rule.OnPodConditions[i].Status, corev1.ConditionTrue)
			}
		}
	}
	defaultPodSpec(&spec.Template.Spec)
}

func defaultClaim(claim *corev1.PersistentVolumeClaim) {
	orDefault(&claim.Status.Phase, corev1.ClaimPending)
	defaultClaimSpec(&claim.Spec)
}

func defaultClaimSpec(spec *corev1.PersistentVolumeClaimSpec) {
	pointTo(&spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	roundUp(spec.Resources.Limits, spec.Resources.Requests)
}

func defaultBinding(role *rbacv1.RoleRef, subjects []rbacv1.Subject) {
	orDefault(&role.APIGroup, rbacv1.GroupName)
	for i, subject := range subjects {
		if subject.Kind == rbacv1.UserKind || subject.Kind == rbacv1.GroupKind {
			orDefault(&subjects[i].APIGroup, rbacv1.GroupName)
		}
	}
}
