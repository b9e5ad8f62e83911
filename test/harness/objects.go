package harness

import (
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/settle-k8s/settle"
)

// A Test is an [*Env], or a type that embeds one. The functions that take it
// would be methods of Env, if methods could be generic. They act as the user.
type Test interface {
	testing.TB
	base() *Env
}

func (e *Env) base() *Env { return e }

// Create creates obj, and returns it as stored.
func Create[T settle.Object](t Test, obj T) T {
	t.Helper()
	Must(t, t.base().User.Create(t.Context(), obj))
	return obj
}

// Get returns the object at key.
func Get[T settle.Object](t Test, key settle.Key, opts ...settle.ReadOption) T {
	t.Helper()
	obj, err := settle.Get[T](t.Context(), t.base().User, key, opts...)
	Must(t, err)
	return obj
}

// List returns the objects in the test's namespace.
func List[T settle.Object](t Test) []T {
	t.Helper()
	objects, err := settle.List[T](t.Context(), t.base().User, settle.InNamespace(t.base().NS))
	Must(t, err)
	return objects
}

// Await polls the object at key until it exists and passes check, which may be nil.
func Await[T settle.Object](t Test, key settle.Key, check func(T) error, opts ...settle.ReadOption) (obj T) {
	t.Helper()
	t.base().Eventually(func() (err error) {
		if obj, err = settle.Get[T](t.Context(), t.base().User, key, opts...); err != nil || check == nil {
			return err
		}
		return check(obj)
	})
	return obj
}

// Absent returns an error unless r answers NotFound for key.
func Absent[T settle.Object](t Test, r settle.Reader, key settle.Key) error {
	if obj, err := settle.Get[T](t.Context(), r, key); !apierrors.IsNotFound(err) {
		return fmt.Errorf("%T %s: want NotFound, got error %v", obj, key, err) //nolint:errorlint // It may be nil.
	}
	return nil
}

// AwaitGone polls until there is no object at key.
func AwaitGone[T settle.Object](t Test, key settle.Key) {
	t.Helper()
	t.base().Eventually(func() error { return Absent[T](t, t.base().User, key) })
}
