package generate

import (
	"encoding/json"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdgen "sigs.k8s.io/controller-tools/pkg/crd"
)

// maxCRD is etcd's limit of 1.5 MiB, less room for the status, a caBundle and others' metadata.
const maxCRD = 1400 << 10

// ShrinkAdvice is for CRDs that are too large even without descriptions.
const ShrinkAdvice = "drop a version, or mark the largest fields +kubebuilder:validation:Schemaless and +kubebuilder:pruning:PreserveUnknownFields"

// fit removes descriptions until etcd would store a CRD.
func fit(crd *apiextensionsv1.CustomResourceDefinition) error {
	for {
		text, err := json.Marshal(crd)
		if err != nil || len(text) <= maxCRD {
			return err
		}
		if !Shorten(crd) {
			return fmt.Errorf("the CRD %s has %d KiB even without descriptions, and at most %d KiB fit in etcd; %s", crd.Name, len(text)>>10, maxCRD>>10, ShrinkAdvice)
		}
	}
}

// Shorten removes the most deeply nested descriptions, and reports whether there were any.
// Those are mostly of embedded Kubernetes types, which are documented elsewhere.
func Shorten(crds ...*apiextensionsv1.CustomResourceDefinition) bool {
	deepest := -1
	eachSchema(crds, func(s *apiextensionsv1.JSONSchemaProps, depth int) {
		if s.Description != "" {
			deepest = max(deepest, depth)
		}
	})
	eachSchema(crds, func(s *apiextensionsv1.JSONSchemaProps, depth int) {
		if depth == deepest {
			s.Description = ""
		}
	})
	return deepest >= 0
}

func eachSchema(crds []*apiextensionsv1.CustomResourceDefinition, visit func(s *apiextensionsv1.JSONSchemaProps, depth int)) {
	for _, crd := range crds {
		for _, version := range crd.Spec.Versions {
			if version.Schema != nil && version.Schema.OpenAPIV3Schema != nil {
				crdgen.EditSchema(version.Schema.OpenAPIV3Schema, depthVisitor{visit: visit})
			}
		}
	}
}

type depthVisitor struct {
	visit func(*apiextensionsv1.JSONSchemaProps, int)
	depth int
}

func (v depthVisitor) Visit(s *apiextensionsv1.JSONSchemaProps) crdgen.SchemaVisitor {
	if s != nil {
		v.visit(s, v.depth)
	}
	return depthVisitor{v.visit, v.depth + 1}
}
