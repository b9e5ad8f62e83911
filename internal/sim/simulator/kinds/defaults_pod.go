package kinds

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// defaultPod also sets what a Pod gets and a template does not.
func defaultPod(pod *corev1.Pod) {
	pointTo(&pod.Spec.EnableServiceLinks, true)
	for _, c := range containersOf(&pod.Spec) {
		for name, limit := range c.Resources.Limits {
			if c.Resources.Requests == nil {
				c.Resources.Requests = corev1.ResourceList{}
			}
			if _, ok := c.Resources.Requests[name]; !ok {
				c.Resources.Requests[name] = limit.DeepCopy()
			}
		}
		for i := 0; pod.Spec.HostNetwork && i < len(c.Ports); i++ {
			orDefault(&c.Ports[i].HostPort, c.Ports[i].ContainerPort)
		}
	}
	defaultPodSpec(&pod.Spec)
	switch status := &pod.Status; {
	case status.PodIP == "" && len(status.PodIPs) > 0:
		status.PodIP = status.PodIPs[0].IP
	case status.PodIP != "" && (len(status.PodIPs) == 0 || status.PodIPs[0].IP != status.PodIP):
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	}
}

func containersOf(spec *corev1.PodSpec) (all []*corev1.Container) {
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func defaultPodSpec(spec *corev1.PodSpec) {
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	orDefault(&spec.DNSPolicy, corev1.DNSClusterFirst)
	orDefault(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	orDefault(&spec.SchedulerName, corev1.DefaultSchedulerName)
	pointTo(&spec.SecurityContext, corev1.PodSecurityContext{})
	pointTo(&spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	if roundUp(spec.Overhead); spec.Resources != nil {
		roundUp(spec.Resources.Limits, spec.Resources.Requests)
	}
	for _, c := range containersOf(spec) {
		defaultContainer(c)
	}
	for i := range spec.Volumes {
		defaultVolume(&spec.Volumes[i].VolumeSource)
	}
}

func defaultContainer(c *corev1.Container) {
	orDefault(&c.ImagePullPolicy, pullPolicy(c.Image))
	orDefault(&c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	orDefault(&c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	roundUp(c.Resources.Limits, c.Resources.Requests)
	for i := range c.Ports {
		orDefault(&c.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for _, env := range c.Env {
		if from := env.ValueFrom; from != nil {
			if defaultFieldRef(from.FieldRef); from.FileKeyRef != nil {
				pointTo(&from.FileKeyRef.Optional, false)
			}
		}
	}
	for _, probe := range present(c.LivenessProbe, c.ReadinessProbe, c.StartupProbe) {
		orDefault(&probe.TimeoutSeconds, 1)
		orDefault(&probe.PeriodSeconds, 10)
		orDefault(&probe.SuccessThreshold, 1)
		orDefault(&probe.FailureThreshold, 3)
		if defaultHTTPGet(probe.HTTPGet); probe.GRPC != nil {
			pointTo(&probe.GRPC.Service, "")
		}
	}
	if c.Lifecycle != nil {
		for _, hook := range present(c.Lifecycle.PostStart, c.Lifecycle.PreStop) {
			defaultHTTPGet(hook.HTTPGet)
		}
	}
}

func present[T any](all ...*T) []*T {
	return slices.DeleteFunc(all, func(p *T) bool { return p == nil })
}

// pullPolicy is Always for the tag "latest", which an image with neither tag nor digest has too.
func pullPolicy(image string) corev1.PullPolicy {
	name, _, hasDigest := strings.Cut(image, "@")
	_, tag, hasTag := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	if tag == "latest" || image != "" && !hasTag && !hasDigest {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

func defaultHTTPGet(get *corev1.HTTPGetAction) {
	if get != nil {
		orDefault(&get.Path, "/")
		orDefault(&get.Scheme, corev1.URISchemeHTTP)
	}
}

func defaultFieldRef(ref *corev1.ObjectFieldSelector) {
	if ref != nil {
		orDefault(&ref.APIVersion, "v1")
	}
}

// defaultVolume leaves out the in-tree drivers of storage vendors.
func defaultVolume(v *corev1.VolumeSource) {
	const mode = 0o644
	defaultFiles := func(files []corev1.DownwardAPIVolumeFile) {
		for _, file := range files {
			defaultFieldRef(file.FieldRef)
		}
	}
	switch {
	case *v == corev1.VolumeSource{}:
		v.EmptyDir = &corev1.EmptyDirVolumeSource{}
	case v.HostPath != nil:
		pointTo(&v.HostPath.Type, corev1.HostPathUnset)
	case v.Secret != nil:
		pointTo(&v.Secret.DefaultMode, mode)
	case v.ConfigMap != nil:
		pointTo(&v.ConfigMap.DefaultMode, mode)
	case v.DownwardAPI != nil:
		pointTo(&v.DownwardAPI.DefaultMode, mode)
		defaultFiles(v.DownwardAPI.Items)
	case v.Projected != nil:
		pointTo(&v.Projected.DefaultMode, mode)
		for _, source := range v.Projected.Sources {
			if source.DownwardAPI != nil {
				defaultFiles(source.DownwardAPI.Items)
			}
			if source.ServiceAccountToken != nil {
				pointTo(&source.ServiceAccountToken.ExpirationSeconds, 3600)
			}
		}
	case v.Image != nil:
		orDefault(&v.Image.PullPolicy, pullPolicy(v.Image.Reference))
	case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil:
		defaultClaimSpec(&v.Ephemeral.VolumeClaimTemplate.Spec)
	}
}

func roundUp(lists ...corev1.ResourceList) {
	for _, list := range lists {
		for name, quantity := range list {
			quantity.RoundUp(resource.Milli)
			list[name] = quantity
		}
	}
}
