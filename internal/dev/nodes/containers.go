package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// An exit is how a Pod's containers end.
type exit int32

const (
	exitSuccess    exit = 0
	exitTerminated exit = 143 // by SIGTERM
)

// reportRunning sets the status of a Pod whose containers all run. It changes nothing the second time.
func reportRunning(pod *corev1.Pod) {
	status := &pod.Status
	if status.StartTime == nil {
		status.StartTime = new(metav1.Now().Rfc3339Copy())
	}
	status.Phase, status.ObservedGeneration = corev1.PodRunning, pod.Generation
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, c := range pod.Spec.InitContainers {
		s := running(pod, c)
		if sidecar := c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways; !sidecar {
			terminate(&s, exitSuccess, *status.StartTime)
			s.Ready = true
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, s)
	}
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, running(pod, c))
	}

	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady} {
		setPodCondition(pod, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue})
	}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}
	if slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool { return !podConditionHolds(pod, gate.ConditionType) }) {
		ready.Status, ready.Reason = corev1.ConditionFalse, "ReadinessGatesNotReady"
	}
	setPodCondition(pod, ready)
}

// reportExit sets the status of a Pod whose containers have ended, unless it has finished already.
func reportExit(pod *corev1.Pod, code exit) {
	if finished(pod) {
		return
	}
	phase, reason := corev1.PodSucceeded, "PodCompleted"
	if code != exitSuccess {
		phase, reason = corev1.PodFailed, "PodFailed"
	}
	pod.Status.Phase = phase
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			terminate(&statuses[i], code, metav1.Now())
		}
	}
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.ContainersReady, corev1.PodReady} {
		setPodCondition(pod, corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reason})
	}
}

func running(pod *corev1.Pod, c corev1.Container) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name:        c.Name,
		Image:       c.Image,
		ContainerID: "simulated://" + string(pod.UID) + "-" + c.Name,
		Ready:       true,
		Started:     new(true),
		State:       corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *pod.Status.StartTime}},
	}
}

// terminate ends a container, if it runs.
func terminate(s *corev1.ContainerStatus, code exit, at metav1.Time) {
	if s.State.Running == nil {
		return
	}
	ended := &corev1.ContainerStateTerminated{ExitCode: int32(code), Reason: "Completed", StartedAt: s.State.Running.StartedAt, FinishedAt: at}
	if code != exitSuccess {
		ended.Reason = "Error"
	}
	s.State, s.Ready, s.Started = corev1.ContainerState{Terminated: ended}, false, new(false)
}
