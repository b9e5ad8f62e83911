// Package v1 has a kind whose schema, with all its descriptions, is larger than etcd allows.
//
// +groupName=example.com
package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type FleetSpec struct {
	// Scout goes first. It reports back.
	Scout   corev1.PodTemplateSpec `json:"scout"`
	Leader  corev1.PodTemplateSpec `json:"leader"`
	Worker  corev1.PodTemplateSpec `json:"worker"`
	Backup  corev1.PodTemplateSpec `json:"backup"`
	Gateway corev1.PodTemplateSpec `json:"gateway"`
}

// +kubebuilder:object:root=true
type Fleet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FleetSpec `json:"spec"`
}
