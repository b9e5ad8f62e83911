package kinds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/api/equality"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
	strictjson "sigs.k8s.io/json"
)

// custom is the Model of one version of a CRD.
type custom struct {
	kind                       *Kind
	schemas                    map[string]*structural.Structural // of every version
	validator, statusValidator validation.SchemaValidator
	rules                      *cel.Validator // nil if there are none
	selectable                 []apiextensionsv1.SelectableField
	types                      managedfields.TypeConverter
	webhook                    Converter // nil unless conversion needs one
}

func contentOf(obj runtime.Object) map[string]any { return obj.(*unstructured.Unstructured).Object }

func (c *custom) New() Object {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(c.kind.GroupVersionKind)
	return obj
}

func (c *custom) Decode(body Body) (Object, []error, error) {
	obj := &unstructured.Unstructured{}
	strict, err := strictjson.UnmarshalStrict(body.Data, &obj.Object)
	switch got := obj.GroupVersionKind(); {
	case err != nil:
		return nil, nil, err
	case got.Kind == "":
		return nil, nil, errors.New("its kind is missing")
	case got.GroupVersion() != c.kind.GroupVersion():
		return nil, nil, wrongVersion(got.GroupVersion(), c.kind.GroupVersion())
	}
	unknown, err := c.prune(obj)
	if err != nil {
		return nil, nil, err
	}
	for _, path := range unknown {
		strict = append(strict, fmt.Errorf("unknown field %q", path))
	}
	c.Default(obj)
	return obj, strict, nil
}

// prune drops what the schema of obj's version does not declare, and returns the paths.
func (c *custom) prune(obj *unstructured.Unstructured) ([]string, error) {
	s := c.schemas[obj.GroupVersionKind().Version]
	unknown := pruning.PruneWithOptions(obj.Object, s, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	defaulting.PruneNonNullableNullsWithoutDefaults(obj.Object, s)
	invalid, inMetadata := objectmeta.CoerceWithOptions(nil, obj.Object, s, true, objectmeta.CoerceOptions{ReturnUnknownFieldPaths: true})
	if invalid != nil {
		return nil, invalid
	}
	return append(inMetadata, unknown...), nil
}

func (c *custom) Default(obj Object) {
	defaulting.Default(contentOf(obj), c.schemas[obj.GetObjectKind().GroupVersionKind().Version])
}

func (c *custom) Convert(in runtime.Object, to schema.GroupVersion) (Object, error) {
	obj := in.(*unstructured.Unstructured)
	switch from := obj.GroupVersionKind(); {
	case from.GroupVersion() == to:
		return obj, nil
	case c.webhook != nil && len(obj.Object) > 2: // one with only its apiVersion and kind needs no call
		converted, err := c.webhook.Convert(c.kind, obj, to)
		if err != nil {
			return nil, err
		}
		pruning.Prune(converted.Object, c.schemas[to.Version], true)
		return converted, nil
	}
	obj = obj.DeepCopy()
	obj.SetAPIVersion(to.String())
	return obj, nil
}

func (c *custom) Store(obj Object) (Object, []byte, error) {
	obj, err := c.Convert(Copy(obj), c.kind.Storage.GroupVersion())
	if err != nil {
		return nil, nil, err
	}
	if _, err := c.prune(obj.(*unstructured.Unstructured)); err != nil {
		return nil, nil, err
	}
	data, err := json.Marshal(contentOf(obj))
	if err != nil {
		return nil, nil, err
	}
	stored := &unstructured.Unstructured{}
	return stored, data, strictjson.UnmarshalCaseSensitivePreserveInts(data, &stored.Object)
}

// View defaults by the stored version's schema and prunes by this one's. Either may be newer than the object.
func (c *custom) View(stored Object) (Object, error) {
	obj := Copy(stored)
	c.Default(obj)
	obj, err := c.Convert(obj, c.kind.GroupVersion())
	if err != nil {
		return nil, err
	}
	pruning.Prune(contentOf(obj), c.schemas[c.kind.Version], true)
	return obj, nil
}

func (c *custom) PrepareCreate(obj Object) {
	if slices.Contains(c.kind.Subresources, Status) {
		delete(contentOf(obj), "status")
	}
	obj.SetGeneration(1)
}

func (c *custom) PrepareUpdate(obj, old Object, subresource string) {
	if subresource == Status {
		u := obj.(*unstructured.Unstructured)
		sent, owners := u.Object, u.GetManagedFields()
		u.Object = contentOf(Copy(old))
		u.SetManagedFields(owners)
		copyField(u.Object, sent, "status")
		return
	}
	if slices.Contains(c.kind.Subresources, Status) {
		copyField(contentOf(obj), contentOf(old), "status")
	}
	rest := maps.Clone(contentOf(obj))
	copyField(rest, contentOf(old), "metadata")
	if !equality.Semantic.DeepEqual(rest, contentOf(old)) {
		obj.SetGeneration(old.GetGeneration() + 1)
	}
}

func copyField(to, from map[string]any, name string) {
	if value, ok := from[name]; ok {
		to[name] = value
	} else {
		delete(to, name)
	}
}

// Validate ratchets, as upstream does: an update may leave an invalid value as it is.
func (c *custom) Validate(obj, old Object, subresource string) field.ErrorList {
	if kind := obj.GetObjectKind().GroupVersionKind().Kind; kind != c.kind.Kind {
		return field.ErrorList{field.Invalid(field.NewPath("kind"), kind, "must be "+c.kind.Kind)}
	}
	ctx, s, content := context.Background(), c.schemas[c.kind.Version], contentOf(obj)
	errs := validateMetadata(c.kind, obj, old, metavalidation.NameIsDNSSubdomain)
	var previous any
	var ratchet []cel.Option
	if old == nil {
		errs = append(errs, validation.ValidateCustomResource(nil, content, c.validator)...)
	} else {
		previous = contentOf(old)
		pair := common.NewCorrelatedObject(content, previous, &model.Structural{Structural: s})
		ratchet = append(ratchet, cel.WithRatcheting(pair))
		if subresource != Status {
			errs = append(errs, validation.ValidateCustomResourceUpdate(nil, content, previous, c.validator, validation.WithRatcheting(pair))...)
		} else if status, ok := content["status"]; ok {
			errs = append(errs, validation.ValidateCustomResourceUpdate(field.NewPath("status"), status, contentOf(old)["status"], c.statusValidator, validation.WithRatcheting(pair.Key("status")))...)
		}
	}
	errs = append(errs, c.validateReplicas(content)...)
	errs = append(errs, objectmeta.Validate(ctx, nil, content, s, false)...)
	if old == nil || len(listtype.ValidateListSetsAndMaps(nil, s, contentOf(old))) == 0 {
		errs = append(errs, listtype.ValidateListSetsAndMaps(nil, s, content)...)
	}
	if c.rules == nil {
		return errs
	}
	if slices.ContainsFunc(errs, isMisshapen) {
		return append(errs, field.Invalid(nil, nil, "the CEL rules were not checked, because of the other errors"))
	}
	broken, _ := c.rules.Validate(ctx, nil, s, content, previous, celconfig.RuntimeCELCostBudget, ratchet...)
	return append(errs, broken...)
}

// isMisshapen reports whether err breaks what CEL rules may assume.
func isMisshapen(err *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid,
	}, err.Type)
}

func (c *custom) validateReplicas(content map[string]any) (errs field.ErrorList) {
	if !slices.Contains(c.kind.Subresources, Scale) {
		return nil
	}
	for _, at := range []string{c.kind.scale.spec, c.kind.scale.status} {
		if n, _, err := unstructured.NestedInt64(content, steps(at)...); err != nil || n < 0 || n > math.MaxInt32 {
			errs = append(errs, field.Invalid(field.NewPath(at), n, "should be a non-negative 32-bit integer"))
		}
	}
	return errs
}

func (c *custom) Fields(obj Object) fields.Set {
	set := fields.Set{}
	for _, f := range c.selectable {
		text := ""
		if value, _, _ := unstructured.NestedFieldNoCopy(contentOf(obj), steps(f.JSONPath)...); value != nil {
			text = fmt.Sprint(value)
		}
		set[strings.TrimPrefix(f.JSONPath, ".")] = text
	}
	return set
}
