package kinds

import (
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// definitions describes ObjectMeta, Scale and what they refer to. It is only read.
var definitions = sync.OnceValue(func() map[string]common.OpenAPIDefinition {
	return openapi.GetOpenAPIDefinitions(reference)
})

func reference(name string) spec.Ref { return spec.MustCreateRef("#/components/schemas/" + name) }

// typeConverter tells server-side apply how the given kinds merge. They may refer to ObjectMeta and to the named definitions.
func typeConverter(roots map[schema.GroupVersionKind]spec.Schema, needed ...string) (managedfields.TypeConverter, error) {
	models := map[string]*spec.Schema{}
	for needed = append(needed, metav1.ObjectMeta{}.OpenAPIModelName()); len(needed) > 0; needed = needed[1:] {
		if definition := definitions()[needed[0]]; models[needed[0]] == nil {
			models[needed[0]] = &definition.Schema
			needed = append(needed, definition.Dependencies...)
		}
	}
	for gvk, root := range roots {
		root.AddExtension("x-kubernetes-group-version-kind", []any{map[string]any{"group": gvk.Group, "version": gvk.Version, "kind": gvk.Kind}})
		models[gvk.Group+"."+gvk.Version+"."+gvk.Kind] = &root
	}
	return managedfields.NewTypeConverter(models, false)
}

// declareMetadata adds the fields that every object has to s, if it is one, and to the objects embedded in it.
func declareMetadata(s *spec.Schema, isObject bool) {
	if s == nil {
		return
	}
	for name, property := range s.Properties {
		declareMetadata(&property, false)
		s.Properties[name] = property
	}
	if s.Items != nil {
		declareMetadata(s.Items.Schema, false)
	}
	if s.AdditionalProperties != nil {
		declareMetadata(s.AdditionalProperties.Schema, false)
	}
	if embedded, _ := s.Extensions.GetBool("x-kubernetes-embedded-resource"); embedded || isObject {
		s.SetProperty("apiVersion", *spec.StringProperty())
		s.SetProperty("kind", *spec.StringProperty())
		s.SetProperty("metadata", spec.Schema{SchemaProps: spec.SchemaProps{Ref: reference(metav1.ObjectMeta{}.OpenAPIModelName())}})
	}
}
