package webhook

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/settle-k8s/settle/internal/patch"
)

// A patchOperation is one step of a JSON Patch (RFC 6902). A remove ignores its value.
type patchOperation struct {
	Op    string           `json:"op"`
	Path  jsontext.Pointer `json:"path"`
	Value any              `json:"value"`
}

// jsonPatch returns a JSON Patch that turns from into to, or nil if they are equal.
func jsonPatch(from, to patch.Object) ([]byte, error) {
	operations := appendOperations(nil, "", from, to)
	if len(operations) == 0 {
		return nil, nil
	}
	return json.Marshal(operations)
}

// appendOperations replaces a list whole if its length changes. That loses nothing,
// because the API server applies the patch to the very object that it sent.
func appendOperations(operations []patchOperation, path jsontext.Pointer, from, to any) []patchOperation {
	fromObject, _ := from.(patch.Object)
	toObject, _ := to.(patch.Object)
	fromList, _ := from.([]any)
	toList, _ := to.([]any)
	switch {
	case fromObject != nil && toObject != nil:
		for _, name := range slices.Sorted(maps.Keys(fromObject)) {
			if value, kept := toObject[name]; kept {
				operations = appendOperations(operations, path.AppendToken(name), fromObject[name], value)
			} else {
				operations = append(operations, patchOperation{Op: "remove", Path: path.AppendToken(name)})
			}
		}
		for _, name := range slices.Sorted(maps.Keys(toObject)) {
			if _, had := fromObject[name]; !had {
				operations = append(operations, patchOperation{"add", path.AppendToken(name), toObject[name]})
			}
		}
	case len(fromList) > 0 && len(fromList) == len(toList):
		for i := range fromList {
			operations = appendOperations(operations, path.AppendToken(strconv.Itoa(i)), fromList[i], toList[i])
		}
	case !reflect.DeepEqual(from, to):
		operations = append(operations, patchOperation{"replace", path, to})
	}
	return operations
}
