package build

import (
	"encoding/json"
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/mod/semver"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/dev/manifest"
)

const (
	minKubeVersion = "1.33.0"
	// olmCertificateDir is where OLM mounts the certificate that it makes.
	olmCertificateDir = "/tmp/k8s-webhook-server/serving-certs"
)

// serviceVersion returns the ClusterServiceVersion. OLM's Go types would cost every user of the command their dependencies.
func (r *Release) serviceVersion(opts BundleOptions) (fields, error) {
	p := r.project
	name := p.Name + ".v" + r.version
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > validation.LabelValueMaxLength {
		return nil, refuse("the bundle would be named %q, and OLM takes at most 63 characters in lower case; choose another --version", name)
	}
	examples, examplesErr := r.examples()
	strategy, strategyErr := r.installStrategy()
	spec := fields{
		"displayName": p.Name, "description": r.description(), "version": r.version, "minKubeVersion": minKubeVersion,
		"provider": fields{"name": p.Domain}, "installModes": r.installModes(), "install": fields{"strategy": "deployment", "spec": strategy},
		"customresourcedefinitions": fields{"owned": r.ownedKinds()}, "relatedImages": []fields{{"name": "operator", "image": r.image.String()}},
	}
	if definitions := r.webhookDefinitions(); len(definitions) > 0 {
		spec["webhookdefinitions"] = definitions
	}
	if opts.Replaces != "" {
		former := semantic(opts.Replaces)
		if former == "" || semver.Compare("v"+former, "v"+r.version) >= 0 {
			return nil, refuse("--replaces is %q, and must be a version before %s", opts.Replaces, r.version)
		}
		spec["replaces"] = p.Name + ".v" + former
	}
	return fields{
		"apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion", "spec": spec,
		"metadata": fields{"name": name, "annotations": fields{
			"alm-examples": examples, "capabilities": "Basic Install", "containerImage": r.image.String(), "description": r.description(),
		}},
	}, errors.Join(examplesErr, strategyErr)
}

// installModes follow the project if it is confined to namespaces. OLM converts only for an operator that watches all.
func (r *Release) installModes() []fields {
	some := len(r.converted()) == 0
	return []fields{
		{"type": "OwnNamespace", "supported": some}, {"type": "SingleNamespace", "supported": some},
		{"type": "MultiNamespace", "supported": some}, {"type": "AllNamespaces", "supported": len(r.project.Namespaces) == 0},
	}
}

func (r *Release) installStrategy() (fields, error) {
	deployment := r.parts.Deployment.DeepCopy()
	container := &deployment.Spec.Template.Spec.Containers[0]
	container.Args = append(r.unscopedArgs(), "--namespaces=$(WATCH_NAMESPACE)")
	container.Env = append(container.Env, corev1.EnvVar{Name: "WATCH_NAMESPACE", ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['olm.targetNamespaces']"},
	}})
	if r.parts.WebhookService != nil {
		container.Args = append(container.Args, "--webhook-cert-path="+olmCertificateDir)
	}
	granted := r.parts.Permissions
	everywhere := slices.Clone(granted.Cluster)
	for _, role := range granted.Others {
		if role.Namespace == "" {
			everywhere = append(everywhere, role.Rules...)
		}
	}
	f, err := generate.Fields(deployment)
	return fields{
		"deployments":        []fields{{"name": deployment.Name, "label": deployment.Labels, "spec": f["spec"]}},
		"permissions":        []fields{{"serviceAccountName": r.project.Name, "rules": granted.Watched}},
		"clusterPermissions": []fields{{"serviceAccountName": r.project.Name, "rules": everywhere}},
	}, err
}

func (r *Release) ownedKinds() []fields {
	owned := []fields{}
	for _, crd := range r.parts.CRDs {
		for _, version := range crd.Spec.Versions {
			kind := fields{"name": crd.Name, "kind": crd.Spec.Names.Kind, "displayName": crd.Spec.Names.Kind, "version": version.Name}
			if version.Schema != nil && version.Schema.OpenAPIV3Schema != nil {
				kind["description"] = version.Schema.OpenAPIV3Schema.Description
			}
			owned = append(owned, kind)
		}
	}
	return owned
}

// examples returns those of the project's samples that are of its own kinds, as JSON.
func (r *Release) examples() (string, error) {
	samples, err := manifest.Read(r.project.Path(project.Samples))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, manifest.ErrEmpty) {
		return "", err
	}
	examples := []fields{}
	for _, sample := range samples {
		if r.defines(sample) {
			examples = append(examples, sample.Object)
		}
	}
	text, err := json.MarshalIndent(examples, "", "  ")
	return string(text), err
}

func (r *Release) defines(obj manifest.Object) bool {
	kind := obj.GroupVersionKind()
	return slices.ContainsFunc(r.parts.CRDs, func(crd *apiextensionsv1.CustomResourceDefinition) bool {
		return crd.Spec.Group == kind.Group && crd.Spec.Names.Kind == kind.Kind &&
			slices.ContainsFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == kind.Version })
	})
}
