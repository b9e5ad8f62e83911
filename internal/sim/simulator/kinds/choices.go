package kinds

import (
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// podSpecOf returns the spec of the Pods that obj makes, or nil.
func podSpecOf(obj Object) (*corev1.PodSpec, *field.Path) {
	at := inSpec("template", "spec")
	switch obj := obj.(type) {
	case *corev1.Pod:
		return &obj.Spec, inSpec()
	case *appsv1.Deployment:
		return &obj.Spec.Template.Spec, at
	case *appsv1.ReplicaSet:
		return &obj.Spec.Template.Spec, at
	case *appsv1.StatefulSet:
		return &obj.Spec.Template.Spec, at
	case *appsv1.DaemonSet:
		return &obj.Spec.Template.Spec, at
	case *batchv1.Job:
		return &obj.Spec.Template.Spec, at
	case *batchv1.CronJob:
		return &obj.Spec.JobTemplate.Spec.Template.Spec, inSpec("jobTemplate", "spec", "template", "spec")
	}
	return nil, nil
}

// validateChoices refuses a Pod spec with two of the fields that exclude each other, as a merge can leave it.
func validateChoices(obj Object) (errs field.ErrorList) {
	spec, at := podSpecOf(obj)
	if spec == nil {
		return nil
	}
	for i, volume := range spec.Volumes {
		errs = append(errs, forbiddenIf(hasSeveral(volume.VolumeSource), at.Child("volumes").Index(i), "may not specify more than 1 volume type")...)
	}
	for i, c := range spec.InitContainers {
		errs = append(errs, validateContainerChoices(c, at.Child("initContainers").Index(i))...)
	}
	for i, c := range spec.Containers {
		errs = append(errs, validateContainerChoices(c, at.Child("containers").Index(i))...)
	}
	return errs
}

func validateContainerChoices(c corev1.Container, at *field.Path) (errs field.ErrorList) {
	probes := []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe}
	for i, name := range []string{"livenessProbe", "readinessProbe", "startupProbe"} {
		errs = append(errs, forbiddenIf(probes[i] != nil && hasSeveral(probes[i].ProbeHandler), at.Child(name), "may not specify more than 1 handler type")...)
	}
	for i, env := range c.Env {
		if env.ValueFrom != nil {
			errs = append(errs, invalidIf(env.Value != "" || hasSeveral(*env.ValueFrom), at.Child("env").Index(i).Child("valueFrom"), "",
				"may not be specified when `value` is not empty, nor have more than one field")...)
		}
	}
	return errs
}

// hasSeveral reports whether more than one field of a union is set.
func hasSeveral[T corev1.VolumeSource | corev1.ProbeHandler | corev1.EnvVarSource](union T) bool {
	set := 0
	for _, value := range reflect.ValueOf(union).Fields() {
		if !value.IsZero() {
			set++
		}
	}
	return set > 1
}
