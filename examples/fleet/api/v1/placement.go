package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A Placement keeps a list of manifests in each of the clusters that it selects.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Placement struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   PlacementSpec   `json:"spec"`
	Status PlacementStatus `json:"status,omitempty"`
}

// PlacementSpec says what to place, where, and as whom.
type PlacementSpec struct {
	// Clusters selects among the kubeconfig Secrets in this namespace that have the label fleet.example.com/cluster.
	Clusters metav1.LabelSelector `json:"clusters"`
	// ServiceAccountName is who writes the manifests: the account of that name, in this namespace, in each cluster.
	//
	// +kubebuilder:validation:MinLength=1
	ServiceAccountName string `json:"serviceAccountName"`
	// Manifests are objects of any kinds. One that needs a namespace and names none goes in this one.
	//
	// +kubebuilder:validation:items:XEmbeddedResource
	// +kubebuilder:validation:items:XPreserveUnknownFields
	Manifests []runtime.RawExtension `json:"manifests,omitempty"`
}

// PlacementStatus says how far each cluster has got.
type PlacementStatus struct {
	// Clusters are those that are selected.
	//
	// +listType=map
	// +listMapKey=name
	Clusters []ClusterStatus `json:"clusters,omitempty"`
	// ObservedGeneration is the generation that the conditions describe.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions say whether every manifest is ready in every cluster, and if not, why.
	//
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ClusterStatus is the state of the manifests in one cluster.
type ClusterStatus struct {
	// Name is that of the cluster's Secret.
	Name string `json:"name"`
	// Reason is Reconciled if all of them are ready there.
	Reason string `json:"reason"`
}

// PlacementList is a list of Placements.
//
// +kubebuilder:object:root=true
type PlacementList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Placement `json:"items"`
}
