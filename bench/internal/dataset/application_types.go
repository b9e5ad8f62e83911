package dataset

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const group, version = "bench.example.com", "v1"

// An Application is a custom resource like those of operators that deploy software.
type Application struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              ApplicationSpec   `json:"spec"`
	Status            ApplicationStatus `json:"status,omitzero"`
}

// ApplicationSpec is what to deploy.
type ApplicationSpec struct {
	Image     string                      `json:"image"`
	Replicas  int32                       `json:"replicas"`
	Source    Source                      `json:"source"`
	Env       []corev1.EnvVar             `json:"env,omitempty"`
	Resources corev1.ResourceRequirements `json:"resources"`
	Settings  map[string]string           `json:"settings,omitempty"`
	Routes    []Route                     `json:"routes,omitempty"`
}

// A Source is where an Application's manifests come from.
type Source struct {
	Repository string `json:"repository"`
	Path       string `json:"path"`
	Revision   string `json:"revision"`
}

// A Route leads requests to an Application.
type Route struct {
	Host           string `json:"host"`
	Prefix         string `json:"prefix"`
	Port           int32  `json:"port"`
	TimeoutSeconds int32  `json:"timeoutSeconds"`
}

// ApplicationStatus is what an operator found.
type ApplicationStatus struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
	Children           []Child            `json:"children,omitempty"`
}

// A Child is an object that was made for an Application.
type Child struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Health string `json:"health"`
	Synced bool   `json:"synced"`
}

// ApplicationList is a list of Applications.
type ApplicationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []Application `json:"items"`
}

// DeepCopyInto copies a into out.
func (a *Application) DeepCopyInto(out *Application) {
	*out = *a
	a.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Env = slices.Clone(a.Spec.Env)
	for i := range a.Spec.Env {
		a.Spec.Env[i].DeepCopyInto(&out.Spec.Env[i])
	}
	a.Spec.Resources.DeepCopyInto(&out.Spec.Resources)
	out.Spec.Settings = maps.Clone(a.Spec.Settings)
	out.Spec.Routes = slices.Clone(a.Spec.Routes)
	out.Status.Conditions = slices.Clone(a.Status.Conditions)
	out.Status.Children = slices.Clone(a.Status.Children)
}

// DeepCopyObject implements runtime.Object.
func (a *Application) DeepCopyObject() runtime.Object {
	out := new(Application)
	a.DeepCopyInto(out)
	return out
}

// DeepCopyInto copies l into out.
func (l *ApplicationList) DeepCopyInto(out *ApplicationList) {
	*out = *l
	l.ListMeta.DeepCopyInto(&out.ListMeta)
	out.Items = slices.Clone(l.Items)
	for i := range l.Items {
		l.Items[i].DeepCopyInto(&out.Items[i])
	}
}

// DeepCopyObject implements runtime.Object.
func (l *ApplicationList) DeepCopyObject() runtime.Object {
	out := new(ApplicationList)
	l.DeepCopyInto(out)
	return out
}

// ApplicationKind returns the group, version and kind of Application.
func ApplicationKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: group, Version: version, Kind: "Application"}
}

// AddToScheme registers Application.
func AddToScheme(scheme *runtime.Scheme) error {
	groupVersion := ApplicationKind().GroupVersion()
	scheme.AddKnownTypes(groupVersion, &Application{}, &ApplicationList{})
	metav1.AddToGroupVersion(scheme, groupVersion)
	return nil
}

// ApplicationCRD returns the definition of Application.
func ApplicationCRD() *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "applications." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group,
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Application", Plural: "applications"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: version, Served: true, Storage: true,
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
			}},
		},
	}
}
