package v1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Database is a PostgreSQL primary with streaming replicas.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=db
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.members,statuspath=.status.members
// +kubebuilder:printcolumn:name=Version,type=integer,JSONPath=.spec.version
// +kubebuilder:printcolumn:name=Desired,type=integer,JSONPath=.spec.members
// +kubebuilder:printcolumn:name=Members,type=integer,JSONPath=.status.members
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z][-a-z0-9]{0,51}$')",message="the name is also a Service's and a StatefulSet's, so it must start with a letter, have no dots, and be at most 52 characters"
type Database struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +optional
	// +kubebuilder:default={}
	Spec DatabaseSpec `json:"spec,omitzero"`

	// Without the default, kstatus would call a Database current before the operator has seen it.

	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status DatabaseStatus `json:"status,omitzero"`
}

// DatabaseSpec is what the user asks for.
type DatabaseSpec struct {
	// Members is the number of servers: one primary, and the rest replicas.
	//
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=5
	Members int32 `json:"members,omitempty"`

	// Version is PostgreSQL's major version. It cannot change.
	//
	// +optional
	// +kubebuilder:default=17
	// +kubebuilder:validation:Minimum=15
	// +kubebuilder:validation:Maximum=18
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot change; create another Database and copy the data"
	Version int32 `json:"version,omitempty"`

	// Storage is the size of each member's volume. It cannot change.
	//
	// +optional
	// +kubebuilder:default="1Gi"
	// +kubebuilder:validation:XValidation:rule="quantity(string(self)).compareTo(quantity('1Gi')) >= 0",message="must be at least 1Gi"
	// +kubebuilder:validation:XValidation:rule="quantity(string(self)) == quantity(string(oldSelf))",message="cannot change; resize the PersistentVolumeClaims instead"
	Storage resource.Quantity `json:"storage,omitzero"`

	// Config names a ConfigMap of PostgreSQL settings, such as work_mem: 16MB.
	// A change to them restarts the members one by one.
	//
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Config string `json:"config,omitempty"`
}

// DatabaseStatus is what the operator last saw.
type DatabaseStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	//
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Members is the number of servers that accept connections.
	//
	// +optional
	Members int32 `json:"members,omitempty"`

	// Primary is the host that accepts writes. The password of its user
	// "postgres" is in the Secret with the Database's name.
	//
	// +optional
	Primary string `json:"primary,omitempty"`

	// Conditions holds Ready and, unless that is true, one that says why not.
	//
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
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
