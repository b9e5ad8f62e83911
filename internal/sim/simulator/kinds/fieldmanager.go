package kinds

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// manageFields gives k a field manager for a subresource, whose writers never own the ignored paths.
func (k *Kind) manageFields(types managedfields.TypeConverter, subresource string, ignored ...fieldpath.Path) error {
	build := managedfields.NewDefaultFieldManager
	if k.Is(Custom) {
		build = managedfields.NewDefaultCRDFieldManager
	}
	byVersion := map[fieldpath.APIVersion]*fieldpath.Set{}
	for _, version := range k.versions {
		// As upstream has it, only a write to the status keeps the field managers of other versions.
		if subresource == Status || version == k.GroupVersion() {
			byVersion[fieldpath.APIVersion(version.String())] = fieldpath.NewSet(ignored...)
		}
	}
	filters := fieldpath.NewExcludeFilterSetMap(byVersion)
	s := modelScheme{k.Model}
	manager, err := build(types, s, s, s, k.GroupVersionKind, k.GroupVersion(), subresource, filters)
	if k.managers == nil {
		k.managers = map[string]*managedfields.FieldManager{}
	}
	k.managers[subresource] = manager
	return err
}

func path(names ...string) fieldpath.Path {
	var p fieldpath.Path
	for _, name := range names {
		p = append(p, fieldpath.PathElement{FieldName: &name})
	}
	return p
}

// modelScheme presents a Model as the parts of a runtime.Scheme that a field manager uses.
type modelScheme struct{ model Model }

func (s modelScheme) New(schema.GroupVersionKind) (runtime.Object, error) { return s.model.New(), nil }

func (s modelScheme) Default(obj runtime.Object) {
	if obj, ok := obj.(Object); ok {
		s.model.Default(obj)
	}
}

func (s modelScheme) ConvertToVersion(obj runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	to, ok := target.(schema.GroupVersion)
	if !ok {
		return nil, fmt.Errorf("%v is not one version", target)
	}
	return s.model.Convert(obj, to)
}

func (modelScheme) Convert(_, _, _ any) error { return errors.ErrUnsupported }

func (modelScheme) ConvertFieldLabel(schema.GroupVersionKind, string, string) (string, string, error) {
	return "", "", errors.ErrUnsupported
}
