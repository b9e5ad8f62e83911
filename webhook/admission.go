package webhook

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/server/hooks"
)

// An Admission defaults and validates the objects of one kind before they are
// stored. Set at least one of its functions.
//
// An error denies the request. It reaches the user as an Invalid that names each
// field if it consists of *field.Error values: joined, as the ToAggregate of a
// field.ErrorList, or in an apierrors.NewInvalid for this kind. Any other error,
// or one that wraps those, is a Forbidden with its text. A panic denies the
// request too, and so does an object that does not fit T.
//
// The functions run concurrently, may be called twice for one write, and may
// allow a write that then fails. So they should change nothing but the object.
// Their context ends when the API server stops waiting.
//
// An update of nothing but finalizers and owner references skips Default and
// Validate, so that an object stored under older rules can still be deleted.
// ValidateUpdate sees every update, so put rules about those two fields there.
type Admission[T settle.Object] struct {
	// Kind names the kind if T is unstructured or metadata-only. Leave it empty otherwise.
	Kind schema.GroupVersionKind

	// Default changes an object that is being created or updated. Only its changes
	// are sent back, so fields that T does not know are kept. It is served at
	// /mutate-GROUP-VERSION-KIND, in lower case and with dashes for the group's dots.
	Default func(ctx context.Context, req *Request, obj T) error

	// Validate checks an object that is being created or updated, after all defaults.
	// With the next two it is served at /validate-GROUP-VERSION-KIND. What these three
	// change in an object is not stored.
	Validate func(ctx context.Context, req *Request, obj T) error
	// ValidateUpdate also checks an update, even one that Validate has refused, so
	// that the user hears of every fault. If the stored object does not fit T it is
	// skipped, with a warning, so that the object can be repaired.
	ValidateUpdate func(ctx context.Context, req *Request, before, after T) error
	// ValidateDelete checks a deletion, and gets the stored object. It is called
	// only if the webhook's configuration lists the verb delete.
	ValidateDelete func(ctx context.Context, req *Request, obj T) error
}

// A Request describes the write that is being admitted. A test may pass a zero one.
type Request struct {
	// Operation is admissionv1.Create, Update or Delete.
	Operation admissionv1.Operation
	// Subresource is what the write goes through, such as "status". It is empty for
	// the object itself, which is all that is sent unless the configuration lists more.
	Subresource string
	// User is who sent it.
	User authenticationv1.UserInfo
	// DryRun says that nothing will be stored.
	DryRun bool

	mu       sync.Mutex
	warnings []string
}

// Warn shows the user a message, on one line, whether or not the request is
// allowed. It is safe for concurrent use.
func (r *Request) Warn(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

// Warnings returns the messages of Warn so far, for a test to check.
func (r *Request) Warnings() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.warnings)
}

// Register adds admission webhooks to m. Call it before Run, and once for each kind.
// Both paths are served whichever functions are set, and allow what no function denies.
func Register[T settle.Object](m *settle.Manager, a Admission[T]) error {
	if m == nil {
		return errNoManager
	}
	host := hooks.HostOf(m)
	kind, err := host.KindOf(reflect.TypeFor[T](), a.Kind, "Admission.Kind")
	if err != nil {
		return fmt.Errorf("registering a webhook: %w", err)
	}
	if a.Default == nil && a.Validate == nil && a.ValidateUpdate == nil && a.ValidateDelete == nil {
		return fmt.Errorf("the webhook for %s has no function; set Default, Validate, ValidateUpdate or ValidateDelete", kind.Kind)
	}
	a.Kind = kind
	return host.BeforeRun("the webhook for "+kind.Kind, func() error {
		if err := host.Server.AddAdmission(hooks.Mutate, kind, a.admitter(a.mutate)); err != nil {
			return err
		}
		return host.Server.AddAdmission(hooks.Validate, kind, a.admitter(a.validate))
	})
}

var errNoManager = errors.New("the *settle.Manager is nil; pass the one from settle.NewManager")
