package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// A Record is a value that is kept in the record service.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="ID",type=string,JSONPath=`.status.observed.id`
// +kubebuilder:printcolumn:name="Value",type=string,JSONPath=`.status.observed.value`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Record struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   RecordSpec   `json:"spec"`
	Status RecordStatus `json:"status,omitempty"`
}

// RecordSpec says what the service should hold.
type RecordSpec struct {
	// Value is the text to keep.
	Value string `json:"value"`
}

// RecordStatus says what the service does hold.
type RecordStatus struct {
	// Observed is the record as the service last showed it. It stays while the service cannot be reached.
	Observed *Observation `json:"observed,omitempty"`
	// ObservedGeneration is the generation that the conditions describe.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions say whether the record is as specified, and if not, why.
	//
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// An Observation is a record in the service. It has no timestamp, so that a poll that finds nothing new writes nothing.
type Observation struct {
	// ID is the service's name for the record.
	ID string `json:"id"`
	// Value is the text that it holds.
	Value string `json:"value"`
	// Revision counts the writes to it, by anyone.
	Revision int64 `json:"revision"`
}

// RecordList is a list of Records.
//
// +kubebuilder:object:root=true
type RecordList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Record `json:"items"`
}
