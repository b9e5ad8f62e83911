package kinds

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// A Compiler turns CRDs into Kinds, and remembers the results. The zero value
// is ready, and it is safe for concurrent use.
type Compiler struct {
	compiled sync.Map // from the digest of a CRD to its []*Kind
}

// Compile validates crd, which replaces old unless that is nil, and returns a Kind for each version.
func (c *Compiler) Compile(crd, old *apiextensionsv1.CustomResourceDefinition, webhook Converter) ([]*Kind, error) {
	if errs := validateCRD(crd, old); len(errs) > 0 {
		return nil, invalidCRD(crd, errs)
	}
	shared, err := c.shared(crd)
	if err != nil || crd.Spec.Conversion.Strategy != apiextensionsv1.WebhookConverter {
		return shared, err
	}
	var versions []*Kind
	for _, original := range shared {
		k, model := *original, *original.Model.(*custom)
		k.Model, k.managers, model.kind, model.webhook = &model, nil, &k, webhook
		versions, err = append(versions, &k), errors.Join(err, model.manageFields())
	}
	return versions, err
}

func (c *Compiler) shared(crd *apiextensionsv1.CustomResourceDefinition) ([]*Kind, error) {
	data, err := crd.Spec.Marshal()
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(data)
	if known, ok := c.compiled.Load(digest); ok {
		return known.([]*Kind), nil
	}
	versions, err := compile(crd.DeepCopy())
	if err == nil {
		c.compiled.Store(digest, versions)
	}
	return versions, err
}

func invalidCRD(crd *apiextensionsv1.CustomResourceDefinition, errs field.ErrorList) error {
	return apierrors.NewInvalid(apiextensionsv1.Kind("CustomResourceDefinition"), crd.Name, errs)
}

// validateCRD checks what serving depends on. Upstream's full check would bring gRPC into every test binary.
func validateCRD(crd, old *apiextensionsv1.CustomResourceDefinition) (errs field.ErrorList) {
	at, names := field.NewPath("spec"), crd.Spec.Names
	if crd.Name != names.Plural+"."+crd.Spec.Group {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), crd.Name, `must be spec.names.plural+"."+spec.group`))
	}
	if !strings.Contains(crd.Spec.Group, ".") {
		errs = append(errs, field.Invalid(at.Child("group"), crd.Spec.Group, "should be a domain with at least one dot"))
	}
	if names.Kind == "" {
		errs = append(errs, field.Required(at.Child("names", "kind"), ""))
	}
	if scopes := []apiextensionsv1.ResourceScope{apiextensionsv1.ClusterScoped, apiextensionsv1.NamespaceScoped}; !slices.Contains(scopes, crd.Spec.Scope) {
		errs = append(errs, field.NotSupported(at.Child("scope"), crd.Spec.Scope, scopes))
	}
	var versions, storage []string
	for i, v := range crd.Spec.Versions {
		if slices.Contains(versions, v.Name) {
			errs = append(errs, field.Duplicate(at.Child("versions").Index(i).Child("name"), v.Name))
		}
		if versions = append(versions, v.Name); v.Storage {
			storage = append(storage, v.Name)
		}
		if v.Schema == nil || v.Schema.OpenAPIV3Schema == nil {
			errs = append(errs, field.Required(schemaPath(i), ""))
		}
	}
	if len(storage) != 1 {
		errs = append(errs, field.Invalid(at.Child("versions"), storage, "must have exactly one version marked as storage version"))
	}
	for i, stored := range crd.Status.StoredVersions {
		if !slices.Contains(versions, stored) {
			errs = append(errs, field.Invalid(field.NewPath("status", "storedVersions").Index(i), stored, "must appear in spec.versions"))
		}
	}
	if old != nil {
		errs = append(errs, metavalidation.ValidateImmutableField(crd.Spec.Scope, old.Spec.Scope, at.Child("scope"))...)
		errs = append(errs, metavalidation.ValidateImmutableField(names.Kind, old.Spec.Names.Kind, at.Child("names", "kind"))...)
	}
	return errs
}

func schemaPath(version int) *field.Path {
	return field.NewPath("spec", "versions").Index(version).Child("schema", "openAPIV3Schema")
}

func compile(crd *apiextensionsv1.CustomResourceDefinition) ([]*Kind, error) {
	var versions []*Kind
	schemas := map[string]*structural.Structural{}
	roots := map[schema.GroupVersionKind]spec.Schema{}
	for i, version := range crd.Spec.Versions {
		k := describe(crd, version)
		model := &custom{kind: k, schemas: schemas, selectable: version.SelectableFields}
		if errs := model.compile(version.Schema.OpenAPIV3Schema, schemaPath(i)); len(errs) > 0 {
			return nil, invalidCRD(crd, errs)
		}
		k.Model = model
		root := schemas[version.Name].ToKubeOpenAPI()
		declareMetadata(root, true)
		roots[k.GroupVersionKind] = *root
		versions = append(versions, k)
	}
	types, err := typeConverter(roots)
	if err != nil {
		return nil, err
	}
	for _, k := range versions {
		model := k.Model.(*custom)
		model.types = types
		err = errors.Join(err, model.manageFields())
	}
	return versions, err
}

func (c *custom) manageFields() error {
	k := c.kind
	if !slices.Contains(k.Subresources, Status) {
		return k.manageFields(c.types, "")
	}
	return errors.Join(k.manageFields(c.types, "", path("status")), k.manageFields(c.types, Status, path("metadata"), path("spec")))
}

// describe returns a version's Kind, still without its Model.
func describe(crd *apiextensionsv1.CustomResourceDefinition, version apiextensionsv1.CustomResourceDefinitionVersion) *Kind {
	names := crd.Spec.Names
	k := &Kind{
		GroupVersionKind: schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: names.Kind},
		Plural:           names.Plural,
		Singular:         names.Singular,
		ListKind:         names.ListKind,
		ShortNames:       names.ShortNames,
		Categories:       names.Categories,
		traits:           Custom | Generation | NeedsVersion,
	}
	if crd.Spec.Scope == apiextensionsv1.ClusterScoped {
		k.traits |= ClusterScoped
	}
	if !version.Served {
		k.traits |= Unserved
	}
	if !version.Storage && crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter {
		k.traits |= NeedsWebhook
	}
	for _, v := range crd.Spec.Versions {
		gv := schema.GroupVersion{Group: k.Group, Version: v.Name}
		k.versions = append(k.versions, gv)
		if v.Storage {
			k.Storage = gv.WithResource(k.Plural)
		}
	}
	if version.Subresources == nil {
		return k
	}
	if version.Subresources.Status != nil {
		k.Subresources = append(k.Subresources, Status)
	}
	if scale := version.Subresources.Scale; scale != nil {
		k.Subresources = append(k.Subresources, Scale)
		k.scale.spec, k.scale.status = scale.SpecReplicasPath, scale.StatusReplicasPath
		if scale.LabelSelectorPath != nil {
			k.scale.selector = *scale.LabelSelectorPath
		}
	}
	return k
}

func (c *custom) compile(declared *apiextensionsv1.JSONSchemaProps, at *field.Path) field.ErrorList {
	invalid := func(err error) field.ErrorList {
		return field.ErrorList{field.Invalid(at, field.OmitValueType{}, err.Error())}
	}
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(declared, &props, nil); err != nil {
		return invalid(err)
	}
	s, err := structural.NewStructural(&props)
	if err != nil {
		return invalid(err)
	}
	if errs := structural.ValidateStructural(at, s); len(errs) > 0 {
		return errs
	}
	if errs, err := defaulting.ValidateDefaults(context.Background(), at, s, true, true); err != nil {
		return invalid(err)
	} else if len(errs) > 0 {
		return errs
	}
	c.schemas[c.kind.Version] = s
	c.rules = cel.NewValidator(s, true, celconfig.PerCallLimit)
	if c.validator, _, err = validation.NewSchemaValidator(&props); err != nil {
		return invalid(err)
	}
	if status, ok := props.Properties["status"]; ok {
		if c.statusValidator, _, err = validation.NewSchemaValidator(&status); err != nil {
			return invalid(err)
		}
	}
	return nil
}
