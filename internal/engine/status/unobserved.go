package status

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
)

// IsUnobserved reports whether obj's Go type has a status for a controller to report in, and none has.
func IsUnobserved(obj runtime.Object) bool {
	status := jsonField(reflect.ValueOf(obj), "status")
	return status.IsValid() && status.IsZero() && (jsonField(status, "observedGeneration").IsValid() || jsonField(status, "conditions").IsValid())
}
