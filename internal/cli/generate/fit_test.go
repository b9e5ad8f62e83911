package generate

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/test/harness"
)

func TestAKindWithManyPodTemplatesFitsInEtcd(t *testing.T) {
	dir, err := filepath.Abs("testdata/fleet")
	harness.Must(t, err)
	output, err := Run(t.Context(), project.New(dir, "fleet", "example.com"))
	harness.Must(t, err)
	text := output.files[project.Base+"/"+CRDFile("example.com", "fleets")]
	file := filepath.Join(t.TempDir(), "crd.yaml")
	harness.Must(t, os.WriteFile(file, text, 0o600))
	harness.Private(t, devcluster.Options{Bare: true}, file)

	var crd apiextensionsv1.CustomResourceDefinition
	harness.Must(t, yaml.Unmarshal(text, &crd))
	scout := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties["scout"]
	harness.Must(t, harness.Equal("the project's own description", scout.Description, "Scout goes first. It reports back."))
	harness.Must(t, harness.Says(scout.Properties["spec"].Properties["containers"].Description, "List of containers"))
}

func TestASchemaThatCannotFitIsRefused(t *testing.T) {
	schema := &apiextensionsv1.JSONSchemaProps{Properties: map[string]apiextensionsv1.JSONSchemaProps{}}
	for i := range 2000 {
		schema.Properties[fmt.Sprint("field", i)] = apiextensionsv1.JSONSchemaProps{Pattern: strings.Repeat("a", 1000)}
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	crd.Name = "fleets.example.com"
	crd.Spec.Versions = []apiextensionsv1.CustomResourceDefinitionVersion{{Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: schema}}}
	harness.Fails(t, fit(crd), "fleets.example.com", "Schemaless")
}
