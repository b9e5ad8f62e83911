package status

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/settle-k8s/settle/internal/patch"
)

// Same reports whether a and b, of one Go type, have the same status.
func Same(a, b runtime.Object) bool {
	if u, ok := a.(*unstructured.Unstructured); ok {
		first, second := patch.Object{"status": u.Object["status"]}, patch.Object{"status": b.(*unstructured.Unstructured).Object["status"]}
		return reflect.DeepEqual(first, second) || reflect.DeepEqual(patch.Copy(first), patch.Copy(second)) // an int may stand for an int64
	}
	first, second := patch.Field(reflect.ValueOf(a), "status"), patch.Field(reflect.ValueOf(b), "status")
	return !first.IsValid() || reflect.DeepEqual(first.Interface(), second.Interface())
}

// Move gives to the status of from, of the same Go type. The two then share it.
func Move(to, from runtime.Object) {
	if u, ok := to.(*unstructured.Unstructured); ok {
		delete(u.Object, "status")
		if value, ok := from.(*unstructured.Unstructured).Object["status"]; ok {
			u.Object["status"] = value
		}
	} else if target := patch.Field(reflect.ValueOf(to), "status"); target.IsValid() {
		target.Set(patch.Field(reflect.ValueOf(from), "status"))
	}
}

// SetObservedGeneration sets status.observedGeneration if obj's type has it.
//
// Whether an unstructured object's schema has it is unknown. It is offered along
// with other changes and then kept up, so a schema that prunes it costs no write.
func SetObservedGeneration(obj, saved runtime.Object, generation int64) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		_, known, _ := unstructured.NestedFieldNoCopy(u.Object, "status", "observedGeneration")
		if known || !Same(obj, saved) {
			statusOf(u)["observedGeneration"] = generation
		}
		return
	}
	switch target := patch.Field(patch.Field(reflect.ValueOf(obj), "status"), "observedGeneration"); {
	case !target.IsValid():
	case target.CanInt():
		target.SetInt(generation)
	case target.Type() == reflect.TypeFor[*int64]():
		target.Set(reflect.ValueOf(&generation))
	}
}

// UnstructuredConditions returns the conditions at status.conditions.
func UnstructuredConditions(u *unstructured.Unstructured) ([]metav1.Condition, error) {
	var list struct {
		Conditions []metav1.Condition `json:"conditions"`
	}
	data, err := json.Marshal(rawConditions(u))
	if err == nil {
		err = utiljson.Unmarshal(data, &list)
	}
	return list.Conditions, err
}

func rawConditions(u *unstructured.Unstructured) patch.Object {
	raw, _, _ := unstructured.NestedFieldNoCopy(u.Object, "status", "conditions")
	return patch.Copy(patch.Object{"conditions": raw})
}

// SetUnstructuredConditions stores conditions at status.conditions. Those that are
// there already stay as they are, and each keeps the fields that a metav1.Condition lacks.
func SetUnstructuredConditions(u *unstructured.Unstructured, conditions []metav1.Condition) error {
	current, err := UnstructuredConditions(u)
	if err != nil || equality.Semantic.DeepEqual(current, conditions) {
		return err
	}
	raw, _ := rawConditions(u)["conditions"].([]any)
	items, places := make([]any, len(conditions)), map[string]int{}
	for at, old := range slices.Backward(current) {
		places[old.Type] = at
	}
	for i, c := range conditions {
		item := patch.Object{}
		if at, ok := places[c.Type]; ok {
			if equality.Semantic.DeepEqual(current[at], c) {
				items[i] = raw[at]
				continue
			}
			old, _ := raw[at].(patch.Object)
			maps.Copy(item, old)
		}
		maps.Copy(item, patch.Copy(patch.Object{"condition": c})["condition"].(patch.Object)) // a Condition always encodes
		items[i] = item
	}
	statusOf(u)["conditions"] = items
	return nil
}

func statusOf(u *unstructured.Unstructured) map[string]any {
	status, ok := u.Object["status"].(map[string]any)
	if !ok {
		status = map[string]any{}
		u.Object["status"] = status
	}
	return status
}
