// Package v1 defines the Placement kind.
//
// +groupName=fleet.example.com
// +kubebuilder:object:generate=true
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion returns the API group and version of this package's kinds.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: "fleet.example.com", Version: "v1"}
}

// AddToScheme adds this package's kinds to scheme.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(), &Placement{}, &PlacementList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}
