package dataset

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Replicas is the number of Pods in a workload.
const Replicas = 10

// WorkloadLabel is the label whose value only the Pods of one workload have.
const WorkloadLabel = "pod-template-hash"

// Pod returns the i'th Pod, as a ReplicaSet and a scheduler would make it, with a kubelet's status.
// Workloads differ in labels, images, environment, ports, probes, resources, volumes and sidecars;
// their Pods in names, nodes, addresses, times and container IDs.
func Pod(i int) *corev1.Pod {
	workload, d := newDice(workloadStream, i/Replicas), newDice(podStream, i)
	pod := podTemplate(workload)
	pod.Name = pod.GenerateName + d.text(nameAlphabet, 4) + nameAlphabet[i%Replicas:][:1]
	subnet, host := d.IntN(4), d.between(2, 60)
	pod.Spec.NodeName = fmt.Sprintf("ip-10-0-%d-%d.eu-west-1.compute.internal", subnet, host)
	mountToken(pod, "kube-api-access-"+d.text(nameAlphabet, 5))

	hostIP, podIP := fmt.Sprintf("10.0.%d.%d", subnet, host), fmt.Sprintf("10.%d.%d.%d", 64+i>>16, i>>8&255, i*167&255)
	start := d.time()
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, ObservedGeneration: 1, QOSClass: corev1.PodQOSBurstable, StartTime: &start,
		HostIP: hostIP, HostIPs: []corev1.HostIP{{IP: hostIP}},
		PodIP: podIP, PodIPs: []corev1.PodIP{{IP: podIP}},
	}
	for _, condition := range []corev1.PodConditionType{
		corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled,
	} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
			Type: condition, Status: corev1.ConditionTrue, ObservedGeneration: 1, LastTransitionTime: d.after(start),
		})
	}
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, containerStatus(d, container, workload.hex(64), start))
	}
	return pod
}

func podTemplate(d dice) *corev1.Pod {
	team, name, hash := d.word(teams), d.service(), d.text(nameAlphabet, 10)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:    team,
			GenerateName: name + "-" + hash + "-",
			Labels: map[string]string{
				"app.kubernetes.io/name":    name,
				"app.kubernetes.io/part-of": d.word(subjects),
				"app.kubernetes.io/version": d.version(),
				WorkloadLabel:               hash,
			},
			Annotations: map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name + "-" + hash, UID: d.uid(),
				Controller: new(true), BlockOwnerDeletion: new(true),
			}},
		},
		Spec: corev1.PodSpec{ServiceAccountName: name, Containers: []corev1.Container{container(d, team, name, d.between(2, 9))}},
	}
	if d.percent(50) {
		pod.Labels["environment"] = d.word("production staging canary")
	}
	if d.percent(40) {
		pod.Annotations["checksum/config"] = d.hex(64)
	}
	if d.percent(40) {
		pod.Annotations["prometheus.io/port"] = fmt.Sprint(d.between(9000, 9200))
	}
	if d.percent(20) {
		pod.Spec.Containers = append(pod.Spec.Containers, container(d, "platform", d.word("envoy log-shipper sql-proxy"), d.IntN(3)))
	}
	if d.percent(30) {
		pod.Spec.NodeSelector = map[string]string{"example.com/pool": d.word("general memory compute spot")}
	}
	if d.percent(40) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: name + "-" + d.text(nameAlphabet, 10)},
		}}}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "config", MountPath: "/etc/" + name}}
	}
	return pod
}

func container(d dice, team, name string, variables int) corev1.Container {
	port := d.int32(3000, 9999)
	c := corev1.Container{
		Name:      name,
		Image:     d.image(team, name),
		Env:       d.env(variables),
		Ports:     []corev1.ContainerPort{{Name: d.word("http grpc web"), ContainerPort: port}},
		Resources: d.resources(),
	}
	for range d.IntN(3) {
		c.Args = append(c.Args, fmt.Sprintf("--%s-%s=%d", d.word(subjects), d.word("limit workers interval"), d.IntN(100)))
	}
	if d.percent(85) {
		c.ReadinessProbe = probe(d, port)
	}
	if d.percent(50) {
		c.LivenessProbe = probe(d, port)
	}
	if d.percent(30) {
		c.SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(d.between(1000, 65000))), AllowPrivilegeEscalation: new(false)}
	}
	return c
}

func probe(d dice, port int32) *corev1.Probe {
	p := &corev1.Probe{InitialDelaySeconds: d.int32(0, 60), PeriodSeconds: d.int32(2, 30), TimeoutSeconds: d.int32(1, 5)}
	switch d.IntN(5) {
	case 0:
		p.TCPSocket = &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}
	case 1:
		p.Exec = &corev1.ExecAction{Command: []string{"/bin/check", d.word(subjects)}}
	default:
		p.HTTPGet = &corev1.HTTPGetAction{Path: d.word("/healthz /ready /status /ping /actuator/health"), Port: intstr.FromInt32(port)}
	}
	return p
}

// mountToken does what the ServiceAccount admission plugin does in a whole cluster.
func mountToken(pod *corev1.Pod, volume string) {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(3607))}},
			{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
				Items:                []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
			}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
				{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}},
			}}},
		}},
	}})
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: volume, ReadOnly: true, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"})
	}
}

func containerStatus(d dice, c corev1.Container, digest string, start metav1.Time) corev1.ContainerStatus {
	repository, _, _ := strings.Cut(c.Image, ":")
	status := corev1.ContainerStatus{
		Name: c.Name, Image: c.Image, ImageID: repository + "@sha256:" + digest, ContainerID: "containerd://" + d.hex(64),
		Ready: true, Started: new(true), AllocatedResources: c.Resources.Requests, Resources: &c.Resources,
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: d.after(start)}},
	}
	for _, mount := range c.VolumeMounts {
		status.VolumeMounts = append(status.VolumeMounts, corev1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath, ReadOnly: mount.ReadOnly})
	}
	if d.percent(10) {
		status.RestartCount = d.int32(1, 20)
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			ExitCode: d.int32(1, 143), Reason: d.word("Error OOMKilled"), ContainerID: "containerd://" + d.hex(64),
			StartedAt: start, FinishedAt: d.after(start),
		}
	}
	return status
}
