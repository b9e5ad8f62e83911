package cache

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// A valueFunc returns the text that the server compares a field selector's value with.
type valueFunc func(wire.Object) (string, error)

// fieldValue returns nil for a field of a built-in kind whose meaning only the server knows.
func (c *Cache) fieldValue(gvk schema.GroupVersionKind, field string) valueFunc {
	// Programs add their own types to client-go's scheme too.
	if obj, err := builtin.Scheme.New(gvk); err == nil && strings.HasPrefix(reflect.TypeOf(obj).Elem().PkgPath(), "k8s.io/api/") {
		return builtinValue(gvk, reflect.TypeOf(obj).Elem(), field)
	}
	// A custom resource's field is a path in its JSON, and is empty if it is absent.
	path := strings.Split(field, ".")
	return func(obj wire.Object) (string, error) {
		decoded, err := c.Decode(obj, gvk, &unstructured.Unstructured{})
		if err != nil {
			return "", err
		}
		if value, _, _ := unstructured.NestedFieldNoCopy(decoded.(*unstructured.Unstructured).Object, path...); value != nil {
			return fmt.Sprint(value), nil
		}
		return "", nil
	}
}

// builtinValue reads the Go type, as the server does, so an absent bool is "false" and an absent number "0".
func builtinValue(gvk schema.GroupVersionKind, goType reflect.Type, field string) valueFunc {
	var places [][]int
	for _, path := range builtinPaths(gvk.GroupKind(), field) {
		place := scalarAt(goType, path)
		if place == nil {
			return nil
		}
		places = append(places, place)
	}
	return func(obj wire.Object) (text string, err error) {
		typed := reflect.New(goType)
		if err := obj.Decode(gvk, typed.Interface().(runtime.Object)); err != nil {
			return "", err
		}
		for _, place := range places {
			value, unset := typed.Elem().FieldByIndexErr(place)
			if value = reflect.Indirect(value); text == "" && unset == nil && value.IsValid() {
				text = fmt.Sprint(value.Interface())
			}
		}
		return text, nil
	}
}

// builtinPaths returns where a field's value is: at the first of them that is not empty.
func builtinPaths(kind schema.GroupKind, field string) []string {
	switch kind.String() + " " + field {
	case "Job.batch status.successful":
		return []string{"status.succeeded"}
	case "Event source":
		return []string{"source.component", "reportingComponent"}
	}
	return []string{field}
}

// scalarAt returns the index of the string, bool or integer that has path in JSON, or nil.
func scalarAt(goType reflect.Type, path string) (index []int) {
	for name := range strings.SplitSeq(path, ".") {
		if goType.Kind() != reflect.Struct {
			return nil
		}
		fields := slices.Collect(goType.Fields())
		i := slices.IndexFunc(fields, func(f reflect.StructField) bool {
			tag, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			return tag == name && name != ""
		})
		if i < 0 {
			return nil
		}
		if index, goType = append(index, i), fields[i].Type; goType.Kind() == reflect.Pointer {
			goType = goType.Elem()
		}
	}
	if !slices.Contains([]reflect.Kind{reflect.String, reflect.Bool, reflect.Int32, reflect.Int64}, goType.Kind()) {
		return nil
	}
	return index
}
