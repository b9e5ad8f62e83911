package status

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/patch"
)

// IsUnobserved reports whether obj's Go type has a status for a controller to report in, and none has.
func IsUnobserved(obj runtime.Object) bool {
	status := patch.Field(reflect.ValueOf(obj), "status")
	return status.IsValid() && status.IsZero() && (patch.Field(status, "observedGeneration").IsValid() || patch.Field(status, "conditions").IsValid())
}
