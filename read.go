package settle

import (
	"context"
	"errors"
	"fmt"
	"iter"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
)

// A Reader is a *[Client], or a *[Pass], which also remembers what was read and
// runs its key again when that changes.
//
// The first read of a kind starts its watch and waits for it. While the manager
// is not running, reads are live. Reads of one object never go back in time, but
// reads of several are not a snapshot. The caller owns what it gets.
type Reader interface {
	reader() (*Manager, *Pass)
}

var errNoReader = errors.New("the Reader is nil; pass the *Pass, or Manager.Client()")

// Get returns the object of type T at key. If there is none, the error satisfies
// apierrors.IsNotFound. No other failure does: an object that cannot be read is
// never taken for deleted.
func Get[T Object](ctx context.Context, r Reader, key Key, opts ...ReadOption) (T, error) {
	var none T
	if r == nil {
		return none, errNoReader
	}
	m, p := r.reader()
	read, _, err := planRead[T](m, p, "Get", opts)
	if err != nil {
		return none, p.failedRead(read.Kind, err)
	}
	obj, err := m.cache.Get(ctx, read, key)
	switch {
	case err == nil:
		p.recordRead(read, key, store.Query{}, 1, nil)
		if read.Subresource == "" {
			p.fetched(read.Kind.GroupKind(), KeyOf(obj.(T)), obj.(T))
		}
		return obj.(T), nil
	case apierrors.IsNotFound(err):
		if resource, err := m.wire.Resolve(ctx, read.Kind); err == nil && !resource.Namespaced {
			key.Namespace = ""
		}
		p.recordRead(read, key, store.Query{}, 0, nil)
		p.missed(read.Kind, key)
		return none, &outcome.Declared{
			State: outcome.Blocked, Reason: "NotFound", Unwatched: !m.cache.Tracks(read, key),
			Err: reworded(err, owner.Describe(read.Kind.Kind, key)+" was not found"),
		}
	}
	p.recordRead(read, key, store.Query{}, 0, err)
	return none, p.failedRead(read.Kind, err)
}

// reworded returns the server's refusal in err with another message.
func reworded(err error, message string) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return fmt.Errorf("%s: %w", message, err)
	}
	status := refusal.Status()
	status.Message = message
	return &apierrors.StatusError{ErrStatus: status}
}

// List returns the objects of type T that match every option, sorted by
// namespace and name. If some cannot be read, it returns the rest, and an error
// that names them.
func List[T Object](ctx context.Context, r Reader, opts ...ReadOption) ([]T, error) {
	var objects []T
	var errs []error
	for obj, err := range scan[T](ctx, r, "List", (*cache.Cache).List, opts) {
		if err != nil {
			errs = append(errs, err)
		} else {
			objects = append(objects, obj)
		}
	}
	if len(errs) == 1 {
		return objects, errs[0]
	}
	return objects, errors.Join(errs...)
}

// All is [List] for a large kind: it yields one object at a time, in constant
// memory, as each is when its turn comes. It yields an error for an object that
// cannot be read and goes on; any other error is the last value.
func All[T Object](ctx context.Context, r Reader, opts ...ReadOption) iter.Seq2[T, error] {
	return scan[T](ctx, r, "All", (*cache.Cache).Walk, opts)
}

type lister func(*cache.Cache, context.Context, cache.Read, store.Query, cache.Yield)

func scan[T Object](ctx context.Context, r Reader, call string, list lister, opts []ReadOption) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		if r == nil {
			yield(none, errNoReader)
			return
		}
		m, p := r.reader()
		read, query, err := planRead[T](m, p, call, opts)
		if err != nil {
			yield(none, p.failedRead(read.Kind, err))
			return
		}
		var found int
		var failure error
		defer func() { p.recordRead(read, Key{Namespace: query.Namespace}, query, found, failure) }()
		list(m.cache, ctx, read, query, func(obj runtime.Object, err error) bool {
			if err != nil {
				failure = err
				return yield(none, p.failedRead(read.Kind, err))
			}
			// The index also finds objects that merely copied a child's label.
			if query.Owner != "" && !owner.Names(read.Kind.GroupKind(), obj.(T), query.Owner) {
				return true
			}
			found++
			p.hide(obj)
			return yield(obj.(T), nil)
		})
	}
}
