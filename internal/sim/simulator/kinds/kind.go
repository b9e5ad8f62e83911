// Package kinds holds what the simulated API server knows about each kind: its
// names, and how its objects are decoded, defaulted, converted and validated.
// A Kind never changes, so servers share those that need no webhook.
package kinds

import (
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/settle-k8s/settle/internal/patch"
)

// An Object has its k8s.io/api type if it is built in, and is unstructured otherwise.
type Object interface {
	metav1.Object
	runtime.Object
}

// Copy returns a deep copy of obj.
func Copy[T Object](obj T) T { return obj.DeepCopyObject().(T) }

// Unstructured returns a deep copy of obj in unstructured form.
func Unstructured(obj Object) (*unstructured.Unstructured, error) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return u.DeepCopy(), nil
	}
	content, err := patch.Content(obj)
	return &unstructured.Unstructured{Object: content}, err
}

// The subresources that are served.
const (
	Status   = "status"
	Scale    = "scale"
	Finalize = "finalize"
	Binding  = "binding"
	Eviction = "eviction"
)

// A Kind is one version of one resource.
type Kind struct {
	schema.GroupVersionKind
	Model
	Plural, Singular, ListKind string
	ShortNames, Categories     []string
	Subresources               []string
	// Storage is where objects are kept. Several Kinds may be views of it.
	Storage schema.GroupVersionResource

	traits   Trait
	scale    scalePaths
	versions []schema.GroupVersion                  // those that managedFields may mention
	managers map[string]*managedfields.FieldManager // by subresource
}

// A Trait is a way in which some kinds differ from the rest.
type Trait uint

const (
	ClusterScoped    Trait = 1 << iota
	Custom                 // defined by a CRD
	Unserved               // a CRD's version that clients cannot reach
	NeedsWebhook           // a CRD's version that only a conversion webhook could serve
	Generation             // counts changes in metadata.generation
	CreatedByUpdate        // PUT creates a missing object
	NeedsVersion           // PUT must carry a resourceVersion
	ReturnsDeleted         // DELETE replies with the object, not a Status
	OrphansByDefault       // DELETE without a policy keeps the dependents
)

// Is reports whether k has the trait.
func (k *Kind) Is(t Trait) bool { return k.traits&t != 0 }

// Resource names k as errors do.
func (k *Kind) Resource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.Plural}
}

// Versions returns those in which an object of k can be.
func (k *Kind) Versions() []schema.GroupVersion { return k.versions }

// FieldManager returns the keeper of managedFields for writes to a subresource, or to "".
func (k *Kind) FieldManager(subresource string) *managedfields.FieldManager {
	return k.managers[subresource]
}

// A Model is the behaviour in which built-in and custom kinds differ.
type Model interface {
	// New returns an object that has only its apiVersion and kind.
	New() Object
	// Decode also prunes and defaults. It lists unknown and repeated fields.
	Decode(Body) (obj Object, strict []error, err error)
	// Default sets the fields that have a default and no value.
	Default(obj Object)
	// Store returns a copy of obj as storage would give it back, and bytes
	// that are equal when the stored objects are.
	Store(obj Object) (Object, []byte, error)
	// View returns a stored object in this version. The result may share memory with it.
	View(stored Object) (Object, error)
	// PrepareCreate resets what a client may not set.
	PrepareCreate(obj Object)
	// PrepareUpdate undoes changes that the subresource does not allow, and advances the generation.
	PrepareUpdate(obj, old Object, subresource string)
	// Validate checks obj, given nil for old when it is new.
	Validate(obj, old Object, subresource string) field.ErrorList
	// Fields returns what field selectors can test, beside the name and namespace.
	Fields(obj Object) fields.Set

	// Convert returns obj in another version, or itself if it is in that one.
	Convert(obj runtime.Object, to schema.GroupVersion) (Object, error)
}

// A Converter calls the conversion webhook of a kind. It leaves obj as it is.
type Converter interface {
	Convert(k *Kind, obj *unstructured.Unstructured, to schema.GroupVersion) (*unstructured.Unstructured, error)
}

// ReasonUnsupported marks the errors of [Unsupported].
const ReasonUnsupported metav1.StatusReason = "NotSimulated"

// Unsupported returns the error for something that only a real server does.
func Unsupported(format string, args ...any) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status:  metav1.StatusFailure,
		Code:    http.StatusNotImplemented,
		Reason:  ReasonUnsupported,
		Message: "the simulated API server does not support " + fmt.Sprintf(format, args...) + ": use a real cluster for this",
	}}
}
