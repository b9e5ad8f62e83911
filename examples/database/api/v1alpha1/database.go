package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

// A Database is a PostgreSQL primary with streaming replicas.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=db
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z][-a-z0-9]{0,51}$')",message="the name is also a Service's and a StatefulSet's, so it must start with a letter, have no dots, and be at most 52 characters"
type Database struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +optional
	// +kubebuilder:default={}
	Spec DatabaseSpec `json:"spec,omitzero"`

	// A write in this version converts the stored status to it and back, and no
	// annotation can help with that. So the status is v1's, and loses no checkpoint.

	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status v1.DatabaseStatus `json:"status,omitzero"`
}

// DatabaseSpec is what the user asks for.
type DatabaseSpec struct {
	// Replicas is the number of servers besides the primary.
	//
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4
	Replicas int32 `json:"replicas,omitempty"`

	// Major is PostgreSQL's major version. It cannot change.
	//
	// +optional
	// +kubebuilder:default=17
	// +kubebuilder:validation:Minimum=15
	// +kubebuilder:validation:Maximum=18
	Major int32 `json:"major,omitempty"`

	// Minor is PostgreSQL's minor version. If unset, the webhook chooses it.
	//
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=99
	Minor *int32 `json:"minor,omitempty"`

	// Storage is the size of each member's volume. It cannot change.
	//
	// +optional
	// +kubebuilder:default="1Gi"
	// +kubebuilder:validation:XValidation:rule="quantity(string(self)).compareTo(quantity('1Gi')) >= 0",message="must be at least 1Gi"
	// +kubebuilder:validation:XValidation:rule="quantity(string(self)) == quantity(string(oldSelf))",message="cannot change; resize the PersistentVolumeClaims instead"
	Storage resource.Quantity `json:"storage,omitzero"`

	// Config names a ConfigMap of PostgreSQL settings, such as work_mem: 16MB.
	//
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Config string `json:"config,omitempty"`
}

// DatabaseList is a list of Databases.
//
// +kubebuilder:object:root=true
type DatabaseList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []Database `json:"items"`
}
