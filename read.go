package settle

import (
	"context"
	"errors"
	"iter"

	"github.com/settle-k8s/settle/internal/engine/access"
)

// A Reader is a *[Client], or a *[Pass], which also remembers what was read and
// runs its key again when that changes.
//
// The first read of a kind starts its watch and waits for it. The watch stops once
// no key depends on it and nothing has read it for 45 s. While the manager is not
// running, reads are live. Reads of one object never go back in time, but reads of
// several are not a snapshot. The caller owns what it gets.
type Reader interface {
	reader() *access.Client
}

// lender is embedded in each Reader, under this unexported name, for package ctrlclient to find.
type lender = access.Lender

var errNoReader = errors.New("the Reader is nil; pass the *Pass, or Manager.Client()")

// Get returns the object of type T at key. If there is none, the error satisfies
// apierrors.IsNotFound. No other failure does: an object that cannot be read is
// never taken for deleted.
func Get[T Object](ctx context.Context, r Reader, key Key, opts ...ReadOption) (T, error) {
	if r == nil {
		return *new(T), errNoReader
	}
	return access.Get[T](ctx, r.reader(), key, readOptions("Get", opts))
}

// List returns the objects of type T that match every option, sorted by
// namespace and name. If some cannot be read, it returns the rest, and an error
// that names them.
func List[T Object](ctx context.Context, r Reader, opts ...ReadOption) ([]T, error) {
	if r == nil {
		return nil, errNoReader
	}
	return access.List[T](ctx, r.reader(), readOptions("List", opts))
}

// All is [List] for a large kind: it yields one object at a time, in constant
// memory, as each is when its turn comes. It yields an error for an object that
// cannot be read and goes on; any other error is the last value. The cache keeps
// the bodies that a pass's walk fetches on demand, as of Secrets, for the next pass.
func All[T Object](ctx context.Context, r Reader, opts ...ReadOption) iter.Seq2[T, error] {
	if r == nil {
		return func(yield func(T, error) bool) { yield(*new(T), errNoReader) }
	}
	return access.All[T](ctx, r.reader(), readOptions("All", opts))
}
