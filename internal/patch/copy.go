package patch

import (
	"encoding/json"
	"math"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Copy returns a deep copy of object in the types that JSON decodes to.
// Content written by hand often holds others, such as an int or a []string, and
// content from YAML holds whole numbers as floats.
func Copy(object Object) Object {
	if object == nil {
		return nil
	}
	dup := make(Object, len(object))
	for name, value := range object {
		dup[name] = copyValue(value)
	}
	return dup
}

func copyValue(value any) any {
	switch value := value.(type) {
	case nil, string, bool, int64:
		return value
	case float64:
		if math.Abs(value) <= 1<<53 && value == math.Trunc(value) {
			return int64(value)
		}
		return value
	case Object:
		return Copy(value)
	case []any:
		dup := make([]any, len(value))
		for i, item := range value {
			dup[i] = copyValue(item)
		}
		return dup
	}
	var decoded any
	data, err := json.Marshal(value)
	if err != nil || utiljson.Unmarshal(data, &decoded) != nil {
		return value // whoever encodes it reports the error
	}
	return decoded
}
