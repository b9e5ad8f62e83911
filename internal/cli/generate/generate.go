// Package generate derives a project's deep-copy code and manifests from its
// source: through controller-gen what markers say, and the rest from settle's own needs.
package generate

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/engine/intent"
)

// The parts of the base. Users' tests name the first two.
const (
	crdDir         = "crds"
	rbacFile       = "rbac.yaml"
	webhooksFile   = "webhooks.yaml"
	deploymentFile = "deployment.yaml"
	monitoringFile = "monitoring.yaml"
	referencesFile = ".kustomizeconfig.yaml" // hidden, so that nothing takes it for a manifest
)

// CRDFile returns the path of a kind's CRD within the base.
func CRDFile(group, plural string) string { return path.Join(crdDir, group+"_"+plural+".yaml") }

// An Output is all that a project's generated files should hold.
type Output struct {
	// Kinds are the project's own.
	Kinds []Kind
	// Parts are the objects in the manifests.
	Parts Parts

	project *project.Project
	files   map[string][]byte // by path within the project, with slashes
	unused  []string          // deep-copy files that would be left over, if they exist
}

// A Kind is one version of a custom kind.
type Kind struct {
	schema.GroupVersionKind
	Plural     string
	Package    string // the import path of its Go type
	Namespaced bool
	Stored     bool
}

// Run reads a project's source, and writes nothing.
func Run(ctx context.Context, p *project.Project) (*Output, error) {
	read := readMarkers
	if !p.HasGo() {
		read = readWatches
	}
	m, err := read(ctx, p)
	if err != nil {
		return nil, err
	}
	hooks, err := wireWebhooks(p, m)
	if err != nil {
		return nil, err
	}
	parts, manifests, err := assemble(p, m, hooks)
	if err != nil {
		return nil, err
	}

	out := &Output{Kinds: m.kinds(), Parts: parts, project: p, files: m.code, unused: m.codeless}
	fields := map[string]any{"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": slices.Sorted(maps.Keys(manifests))}
	if hooks.skipsItself {
		fields["configurations"], out.files[path.Join(project.Base, referencesFile)] = []string{referencesFile}, seal([]byte(references))
	}
	kustomization, err := yaml.Marshal(fields)
	out.files[path.Join(project.Base, "kustomization.yaml")] = seal(kustomization)
	for name, objects := range manifests {
		text, encodeErr := Encode(objects)
		out.files[path.Join(project.Base, name)], err = seal(text), errors.Join(err, encodeErr)
	}
	return out, err
}

// Fields returns those of a manifest. It leaves out status, and the zero values that Go's types would add.
func Fields(obj runtime.Object) (map[string]any, error) {
	fields, err := intent.Fields(obj, obj.GetObjectKind().GroupVersionKind())
	if err != nil {
		return nil, err
	}
	delete(fields.Object, "status")
	return fields.Object, nil
}

// Encode returns the Fields of objects as YAML documents.
func Encode(objects []runtime.Object) (text []byte, err error) {
	for _, obj := range objects {
		fields, err := Fields(obj)
		if err != nil {
			return nil, err
		}
		document, err := yaml.Marshal(fields)
		if err != nil {
			return nil, err
		}
		text = append(append(text, "---\n"...), document...)
	}
	return text, nil
}
