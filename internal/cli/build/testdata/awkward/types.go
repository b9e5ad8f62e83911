// Package v1 has what a chart could get wrong and a bundle cannot hold.
//
// +groupName=example.com
package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +kubebuilder:rbac:groups=example.com,resources=letters,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups="",resources=configmaps;nodes,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get,namespace=system
// +kubebuilder:rbac:groups="",resources=secrets,verbs=list,namespace=vault
// +kubebuilder:rbac:groups="",resources=pods,verbs=get,roleName="{{ fail }}"

// +kubebuilder:webhook:mutating=true,name=pods.example.com,path=/pods,groups="",versions=v1,resources=pods,verbs=create,failurePolicy=fail,sideEffects=None,admissionReviewVersions=v1
// +kubebuilder:webhook:mutating=false,name=all.example.com,path=/all,groups=*,versions=*,resources=*,verbs=delete,failurePolicy=ignore,sideEffects=None,admissionReviewVersions=v1,patch=`{"namespaceSelector":{},"matchConditions":[{"name":"braces","expression":"object.metadata.name != '{{ .Release.Name }}'"}]}`
// +kubebuilder:webhook:mutating=false,name=far.example.com,url="https://example.com/far",groups=example.com,versions=v1,resources=letters,verbs=create,failurePolicy=ignore,sideEffects=None,admissionReviewVersions=v1

// Letter greets {{ .Release.Name }}, or {{{ nobody }}}, or prints <no value>.
//
// "Quotes", a \ backslash, a `tick` and # a: colon.
//
// +kubebuilder:object:root=true
// +kubebuilder:metadata:annotations="example.com/note={{ fail 1 }}"
// +kubebuilder:metadata:labels="example.com/tier=010"
type Letter struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default="Dear {{ .Name }}"
	// +kubebuilder:validation:Pattern=`^[{{}}\w .]*$`
	Template string `json:"template"`
	// +kubebuilder:validation:Enum="no";"null";"1e3";"~"
	On string `json:"on"`
	// +kubebuilder:validation:Maximum=10000000000
	// +kubebuilder:validation:Minimum=0.5
	Weight float64 `json:"weight"`
}
