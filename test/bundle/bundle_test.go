// Package bundle_test gives bundles to OLM's own validators. It is a module of its own, so that users do not inherit them.
package bundle_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/manifests"
	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/operator-framework/api/pkg/validation"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/internal/cli/build"
	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/cli/project"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// validated returns the project's bundle, as OLM reads it.
func validated(t *testing.T, p *project.Project) *manifests.Bundle {
	output, err := generate.Run(t.Context(), p)
	must(t, err)
	release, err := build.New(p, output.Parts, build.Options{Image: "registry.example.com/team/operator:v1.2.0"})
	must(t, err)
	built, err := release.Bundle(build.BundleOptions{Channels: []string{"stable", "fast"}, Replaces: "1.1.0"})
	must(t, err)
	dir := t.TempDir()
	must(t, built.Write(dir))

	bundle, err := manifests.GetBundleFromDir(dir)
	must(t, err)
	// The others are deprecated, or would pull the image.
	validators := validation.DefaultBundleValidators.WithValidators(
		validation.ObjectValidator, validation.OperatorHubV2Validator, validation.StandardCapabilitiesValidator,
		validation.StandardCategoriesValidator, validation.AlphaDeprecatedAPIsValidator, validation.GoodPracticesValidator)
	for _, result := range validators.Validate(bundle.ObjectsToValidate()...) {
		for _, problem := range result.Errors {
			t.Error(problem)
		}
		for _, warning := range result.Warnings {
			if !strings.Contains(warning.Detail, "csv.Spec.Icon") && !strings.Contains(warning.Detail, "should have an example") {
				t.Error(warning)
			}
		}
	}
	if bundle.Package != p.Name || bundle.DefaultChannel != "stable" || bundle.CSV.Spec.Replaces != p.Name+".v1.1.0" {
		t.Errorf("it is %s in %s, and replaces %s", bundle.Package, bundle.DefaultChannel, bundle.CSV.Spec.Replaces)
	}
	// The loader would pass over a misspelt field.
	text, err := os.ReadFile(filepath.Join(dir, "manifests", p.Name+".clusterserviceversion.yaml"))
	must(t, err)
	must(t, yaml.UnmarshalStrict(text, &olm.ClusterServiceVersion{}))
	for _, obj := range bundle.Objects {
		if obj.GetNamespace() != "" {
			t.Errorf("the %s %s names a namespace", obj.GetKind(), obj.GetName())
		}
	}
	return bundle
}

func modes(csv *olm.ClusterServiceVersion) (supported []olm.InstallModeType) {
	for _, mode := range csv.Spec.InstallModes {
		if mode.Supported {
			supported = append(supported, mode.Type)
		}
	}
	return supported
}

func TestOLMAcceptsABundleWithWebhooks(t *testing.T) {
	p, err := project.Open("../../examples/database")
	must(t, err)
	p.Monitoring = true
	csv := validated(t, p).CSV

	var types []olm.WebhookAdmissionType
	for _, w := range csv.Spec.WebhookDefinitions {
		if types = append(types, w.Type); w.DeploymentName != p.Name || w.TargetPort.IntValue() != 9443 || *w.WebhookPath == "" {
			t.Errorf("a webhook is %+v", w)
		}
	}
	if !slices.Equal(types, []olm.WebhookAdmissionType{olm.MutatingAdmissionWebhook, olm.ValidatingAdmissionWebhook, olm.ConversionWebhook}) {
		t.Errorf("the webhooks are %v", types)
	}
	if got := modes(csv); !slices.Equal(got, []olm.InstallModeType{olm.InstallModeTypeAllNamespaces}) {
		t.Errorf("with conversion, the modes are %v", got)
	}
	strategy := csv.Spec.InstallStrategy.StrategySpec
	if args := strategy.DeploymentSpecs[0].Spec.Template.Spec.Containers[0].Args; !slices.Contains(args, "--webhook-cert-path=/tmp/k8s-webhook-server/serving-certs") {
		t.Errorf("the operator does not use OLM's certificate: %q", args)
	}
	for _, rule := range slices.Concat(strategy.Permissions[0].Rules, strategy.ClusterPermissions[0].Rules) {
		if slices.Contains(rule.APIGroups, "admissionregistration.k8s.io") || slices.Contains(rule.Resources, "leases") {
			t.Errorf("it is granted %v beyond its namespace", rule)
		}
	}
	if !strings.Contains(csv.Annotations["alm-examples"], "my-prod-db") {
		t.Errorf("the examples are %s", csv.Annotations["alm-examples"])
	}
}

func TestOLMAcceptsABundleForChosenNamespaces(t *testing.T) {
	dir, err := filepath.Abs("../../examples/external")
	must(t, err)
	p := project.New(dir, "external", "example.com")
	p.Namespaces = []string{"a"}
	csv := validated(t, p).CSV
	if got := modes(csv); len(got) != 3 || slices.Contains(got, olm.InstallModeTypeAllNamespaces) {
		t.Errorf("the modes are %v", got)
	}
	container := csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Spec.Template.Spec.Containers[0]
	if slices.Contains(container.Args, "--namespaces=a") || !slices.Contains(container.Args, "--namespaces=$(WATCH_NAMESPACE)") {
		t.Errorf("OLM does not choose the namespaces: %q", container.Args)
	}
}
