package generate

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cli/charts"
	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/cli/roles"
	"github.com/settle-k8s/settle/internal/cli/watches"
	"github.com/settle-k8s/settle/internal/dev/manifest"
)

// WatchTypes returns all that an entry of a watches file can run.
func WatchTypes(ansible roles.Options) []watches.Type {
	return []watches.Type{charts.Type(), roles.Type(ansible)}
}

// readWatches gives for a project with no Go in it what markers give for one with.
func readWatches(ctx context.Context, p *project.Project) (*marked, error) {
	entries, err := watches.Read(p.Path(p.Watches), WatchTypes(roles.DefaultOptions())...)
	if err != nil {
		return nil, err
	}
	var samples []manifest.Object
	if files, err := os.ReadDir(p.Path(project.Samples)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	} else if len(files) > 0 {
		if samples, err = manifest.Read(p.Path(project.Samples)); err != nil {
			return nil, err
		}
	}
	main := Role("", p.Name)
	m := &marked{code: map[string][]byte{}, roles: []*rbacv1.Role{main}}
	for _, w := range entries {
		if !strings.Contains(w.Kind.Group, ".") {
			return nil, w.Errorf("group", "the group %q must have a dot for a CRD to define it, as in %q", w.Kind.Group, "shop."+p.Domain)
		}
		var own []*unstructured.Unstructured
		for _, sample := range samples {
			if sample.GroupVersionKind() == w.Kind {
				own = append(own, sample.Unstructured)
			}
		}
		needs, err := w.Content.Needs(ctx, own)
		if err != nil {
			return nil, err
		}
		m.contents = append(m.contents, needs.Image)
		m.memory = max(m.memory, needs.Memory)
		crd := watchedCRD(w.Kind, needs.Spec)
		group, plural := w.Kind.Group, crd.Spec.Names.Plural
		m.crds, main.Rules = append(m.crds, crd), slices.Concat(main.Rules, []rbacv1.PolicyRule{
			rule(group, plural, nil, "get", "list", "patch", "watch"), rule(group, plural+"/status", nil, "patch"), rule(group, plural+"/finalizers", nil, "update"),
		}, needs.Rules)
	}
	return m, nil
}

func watchedCRD(kind schema.GroupVersionKind, spec apiextensionsv1.JSONSchemaProps) *apiextensionsv1.CustomResourceDefinition {
	type props = apiextensionsv1.JSONSchemaProps
	singular := strings.ToLower(kind.Kind)
	plural := project.Plural(kind.Kind)
	ready := `.status.conditions[?(@.type=="Ready")].`
	return &apiextensionsv1.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + kind.Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: kind.Group, Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Kind, ListKind: kind.Kind + "List", Plural: plural, Singular: singular},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: kind.Version, Served: true, Storage: true,
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &props{Type: "object", Properties: map[string]props{
					"apiVersion": {Type: "string"}, "kind": {Type: "string"}, "metadata": {Type: "object"},
					"spec": spec, "status": {Type: "object", XPreserveUnknownFields: new(true)},
				}}},
				AdditionalPrinterColumns: []apiextensionsv1.CustomResourceColumnDefinition{
					{Name: "Ready", Type: "string", JSONPath: ready + "status"},
					{Name: "Reason", Type: "string", JSONPath: ready + "reason"},
					{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"},
				},
			}},
		},
	}
}
