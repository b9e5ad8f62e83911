package generate

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/settle-k8s/settle/internal/cli/project"
)

const (
	probePort, metricsPort, webhookPort = 8081, 8443, 9443
	webhookPortName                     = "webhooks"
	metricsPortName                     = "metrics"
	tmpVolume                           = "tmp"
	nameLabel                           = "app.kubernetes.io/name"
	// drainSeconds is how long a Pod goes on serving webhooks while its Service forgets it.
	drainSeconds = 5
)

func podLabels(p *project.Project) map[string]string {
	return map[string]string{nameLabel: p.Name}
}

func deployment(p *project.Project, w webhooks) *appsv1.Deployment {
	selector := &metav1.LabelSelector{MatchLabels: podLabels(p)}
	return &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name, Labels: podLabels(p)},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(2)),
			Selector: selector,
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: podLabels(p)},
				Spec: corev1.PodSpec{
					ServiceAccountName:            p.Name,
					Containers:                    []corev1.Container{container(p, w)},
					Volumes:                       []corev1.Volume{{Name: tmpVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
					TerminationGracePeriodSeconds: new(int64(30 + drainSeconds)),
					SecurityContext: &corev1.PodSecurityContext{
						RunAsNonRoot:   new(true), // the image names the user, since OpenShift refuses a Pod that does
						SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
					},
					TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{
						TopologyKey: corev1.LabelHostname, MaxSkew: 1, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: selector,
					}},
				},
			},
		},
	}
}

// addMemory raises the operator's limit for the programs that it starts.
func addMemory(d *appsv1.Deployment, bytes int64) {
	limits := d.Spec.Template.Spec.Containers[0].Resources.Limits
	limits[corev1.ResourceMemory] = *resource.NewQuantity(limits.Memory().Value()+bytes, resource.BinarySI)
}

// budget has a drain take one replica at a time. It never holds one up for a Pod that is not ready.
func budget(p *project.Project) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		TypeMeta:   metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"},
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name, Labels: podLabels(p)},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:       &metav1.LabelSelector{MatchLabels: podLabels(p)},
			MaxUnavailable: new(intstr.FromInt32(1)), UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}
}

func container(p *project.Project, w webhooks) corev1.Container {
	probe := func(path string) *corev1.Probe {
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("probes")}}, TimeoutSeconds: 5}
	}
	c := corev1.Container{
		Name: "operator", Image: p.Image, ImagePullPolicy: corev1.PullIfNotPresent,
		Args: []string{
			"--leader-elect", "--log-format=json", fmt.Sprint("--health-probe-bind-address=:", probePort),
			fmt.Sprint("--metrics-bind-address=:", metricsPort), "--metrics-secure",
		},
		Ports:         []corev1.ContainerPort{{Name: "probes", ContainerPort: probePort}, {Name: metricsPortName, ContainerPort: metricsPort}},
		Env:           []corev1.EnvVar{{Name: "GOMEMLIMIT", Value: "230MiB"}},
		VolumeMounts:  []corev1.VolumeMount{{Name: tmpVolume, MountPath: "/tmp"}},
		LivenessProbe: probe("/healthz"), ReadinessProbe: probe("/readyz"),
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("64Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")},
		},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	if p.HasGo() {
		c.Args = append(c.Args, p.Args()...)
	} else {
		c.Args = append(p.Args(), c.Args...)
	}
	if w.any() {
		c.Args = append(c.Args, fmt.Sprint("--webhook-bind-address=:", webhookPort))
		c.Ports = append(c.Ports, corev1.ContainerPort{Name: webhookPortName, ContainerPort: webhookPort})
		c.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: drainSeconds}}}
	}
	return c
}
