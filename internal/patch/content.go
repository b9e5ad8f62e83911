package patch

import (
	"encoding/json"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Content returns obj as encoding/json encodes it, decoded. The result shares nothing with obj.
func Content(obj runtime.Object) (Object, error) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return Copy(u.Object), nil
	}
	if isBuiltin(obj) {
		return runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	}
	data, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	var content Object
	err = utiljson.Unmarshal(data, &content)
	return content, err
}

// Into is the inverse of [Content]. It replaces all of obj, which then shares nothing with content.
func Into(content Object, obj runtime.Object) error {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		u.Object = Copy(content)
		return nil
	}
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	reflect.ValueOf(obj).Elem().SetZero()
	return utiljson.Unmarshal(data, obj)
}

// isBuiltin reports whether obj's type is from k8s.io/api. For those, apimachinery's
// converter agrees with encoding/json and is faster. For others it may not agree:
// it ignores MarshalText, the ",string" option, and MarshalJSON on some types.
func isBuiltin(obj runtime.Object) bool {
	goType := reflect.TypeOf(obj)
	return goType != nil && goType.Kind() == reflect.Pointer && strings.HasPrefix(goType.Elem().PkgPath(), "k8s.io/api/")
}
