package patch

import (
	"encoding/json"
	"reflect"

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
		var c converter
		content, _ := c.value(reflect.ValueOf(obj), layoutOf(reflect.TypeOf(obj))).(Object)
		return content, c.err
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
