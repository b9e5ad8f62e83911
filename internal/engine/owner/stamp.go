package owner

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/object"
)

// Each of these, followed by a controller's name, is stored on children and must never change.
const (
	HashPrefix  = "intent." + Domain + "/" // an annotation: the hash of the intent
	StampPrefix = "child." + Domain + "/"  // an annotation: a Stamp
	OncePrefix  = "once." + Domain + "/"   // a finalizer: the result of the run is not yet on record
)

// A Stamp says that a controller ensured a child, and for which owner. It relies
// on neither the owner's UID nor managedFields, since a restore keeps neither.
type Stamp struct {
	Operator string `json:"operator"`
	Owner    ID     `json:"owner"`
	Child    ID     `json:"child"`          // which makes a copy on another object void
	Site     string `json:"site,omitempty"` // the ID of the site that it was ensured in
	// First is the owner's first UID. In another cluster, an owner of the same name may be another operator's.
	First  types.UID `json:"first,omitempty"`
	Retain bool      `json:"retain,omitempty"`
	Former []string  `json:"former,omitempty"` // the field managers whose fields have been taken over
	Once   string    `json:"once,omitempty"`   // the intent that the child is a run of
	Fields []byte    `json:"fields,omitempty"` // hashes of the paths that the intent set
}

func (s Stamp) String() string {
	text, _ := json.Marshal(s) // it holds nothing that cannot be encoded
	return string(text)
}

// Stamps returns the stamps that were made for child, by the name of their controller.
func Stamps(kind schema.GroupKind, child metav1.Object) map[string]Stamp {
	stamps := map[string]Stamp{}
	for key, text := range child.GetAnnotations() {
		var s Stamp
		if controller, ok := strings.CutPrefix(key, StampPrefix); ok && json.Unmarshal([]byte(text), &s) == nil && s.Child == IDOf(kind, object.KeyOf(child)) {
			stamps[controller] = s
		}
	}
	return stamps
}
