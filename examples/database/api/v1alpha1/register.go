// Package v1alpha1 defines the older shape of a Database, and converts it to and from v1.
//
// +groupName=db.example.com
// +kubebuilder:object:generate=true
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion returns the API group and version of this package's kinds.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: "db.example.com", Version: "v1alpha1"}
}

// AddToScheme adds this package's kinds to scheme.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(), &Database{}, &DatabaseList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}
