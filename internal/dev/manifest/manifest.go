// Package manifest reads Kubernetes objects from YAML and JSON files as people
// save them, and applies them to a cluster. Its errors name the file and line.
package manifest

import (
	"fmt"

	"go.yaml.in/yaml/v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// An Object is a Kubernetes object that remembers where it was read from.
type Object struct {
	*unstructured.Unstructured
	source source
}

// A source is the text that a value was read from.
type source struct {
	file string
	line int        // of the file, where the value's document starts
	node *yaml.Node // the value within its document; nil if unknown
}

// errorAt returns an error that starts with the file and line of a field,
// given as the API server writes it: "spec.ports[0].name". For a field that is
// not in the text, that is the line of its nearest parent.
func (s source) errorAt(field, format string, args ...any) error {
	line := s.line
	if s.node != nil {
		line += locate(s.node, field) - 1
	}
	return fmt.Errorf("%s:%d: %w", s.file, line, fmt.Errorf(format, args...))
}

// errorAt is like the source's, and names the object too.
func (o Object) errorAt(field, format string, args ...any) error {
	return o.source.errorAt(field, "%s %q: %w", o.GetKind(), o.GetName(), fmt.Errorf(format, args...))
}
