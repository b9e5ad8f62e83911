package patch

import (
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// ShallowCopy returns a copy of obj whose kind and metadata fields can be set without changing obj.
func ShallowCopy[T runtime.Object](obj T) T {
	dup := reflect.New(reflect.TypeOf(obj).Elem())
	dup.Elem().Set(reflect.ValueOf(obj).Elem())
	if u, ok := dup.Interface().(*unstructured.Unstructured); ok {
		u.Object = maps.Clone(u.Object)
		if metadata, ok := u.Object["metadata"].(Object); ok {
			u.Object["metadata"] = maps.Clone(metadata)
		}
	}
	return dup.Interface().(T)
}
