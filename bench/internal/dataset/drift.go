package dataset

import (
	corev1 "k8s.io/api/core/v1"
)

// DriftingPod returns Pod(i) as the platform of an era would have it. Each era injects annotations
// and variables of its own into every Pod, so that what earlier Pods had in common is of less use.
func DriftingPod(i, era int) *corev1.Pod {
	pod, d := Pod(i), newDice(eraStream, era)
	for range 4 {
		pod.Annotations[d.text(nameAlphabet, 10)+".example.com/"+d.text(nameAlphabet, 8)] = d.hex(48)
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: "X_" + d.hex(12), Value: d.hex(48)})
	}
	return pod
}
