package access

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

// ReadOptions are the user's options for one read.
type ReadOptions struct {
	Call        string // "Get", "List" or "All"
	Query       store.Query
	Kind        schema.GroupVersionKind // of a generic type
	Like        object.Object           // of the Go type to return, if T is an interface
	Live        bool
	Untracked   bool
	View        *cache.View
	Subresource Subresource
	Err         error // of an option that does not apply; the read fails with it
}

// A Subresource directs a call at a subresource of Of. The zero value is none.
type Subresource struct {
	Of   object.Object
	Name string
}

// A Read is one get or list, and how it ended.
type Read struct {
	cache.Read
	Untracked bool
	IsList    bool
	Key       object.Key  // of a get
	Query     store.Query // of a list

	Found    int
	Complete bool  // the list was read to its end
	Err      error // the last failure; a get that finds nothing is none

	secrets *redact.Values // of the pass in whose context it is made, if any
}

// Get returns the object of type T at key. Only its absence is a NotFound.
func Get[T object.Object](ctx context.Context, c *Client, key object.Key, o ReadOptions) (T, error) {
	var none T
	read := &Read{Key: key, secrets: redact.FromContext(ctx)}
	defer c.Caller.EndRead(read)
	if read.Err = begin[T](c, read, o); read.Err != nil {
		return none, read.Err
	}
	obj, err := c.Cluster.Cache.Get(ctx, read.Read, key)
	switch {
	case err == nil:
		read.Found = 1
		c.Caller.Found(read, obj.(T))
		return obj.(T), nil
	case apierrors.IsNotFound(err):
		if resource, err := c.Cluster.Wire.Resolve(ctx, read.Kind); err == nil && !resource.Namespaced {
			read.Key.Namespace = ""
		}
		return none, &outcome.Declared{
			State: outcome.Blocked, Reason: "NotFound", Unwatched: !c.Cluster.Cache.Tracks(read.Read, read.Key),
			Err: reworded(err, object.Describe(read.Kind.Kind, read.Key)+" was not found"),
		}
	}
	read.Err = err
	return none, err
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

// List returns the objects that match at one moment. If some cannot be read, it
// returns the rest and an error that names them.
func List[T object.Object](ctx context.Context, c *Client, o ReadOptions) ([]T, error) {
	var objects []T
	var errs []error
	for obj, err := range scan[T](ctx, c, c.Cluster.Cache.List, o) {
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

// All is List in constant memory. It yields each object as it is when its turn comes.
func All[T object.Object](ctx context.Context, c *Client, o ReadOptions) iter.Seq2[T, error] {
	return scan[T](ctx, c, c.Cluster.Cache.Walk, o)
}

func scan[T object.Object](ctx context.Context, c *Client, list func(context.Context, cache.Read, store.Query, cache.Yield), o ReadOptions) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		read := &Read{IsList: true, Query: o.Query, secrets: redact.FromContext(ctx)}
		defer c.Caller.EndRead(read)
		if read.Err = begin[T](c, read, o); read.Err != nil {
			yield(none, read.Err)
			return
		}
		more := true
		list(ctx, read.Read, read.Query, func(obj runtime.Object, err error) bool {
			if err != nil {
				read.Err = err
				return yield(none, err)
			}
			c.Caller.Found(read, obj.(T))
			// The index also finds objects that merely copied a child's label.
			if read.Query.Owner == "" || owner.Names(read.Kind.GroupKind(), obj.(T), read.Query.Owner) {
				read.Found++
				more = yield(obj.(T), nil)
			}
			return more
		})
		read.Complete = more && read.Err == nil
	}
}

// begin completes read from the options, and asks the caller's leave.
func begin[T object.Object](c *Client, read *Read, o ReadOptions) (err error) {
	if o.Err != nil {
		return o.Err
	}
	like, goType := object.Object(*new(T)), reflect.TypeFor[T]()
	if o.Like != nil {
		like, goType = o.Like, reflect.TypeOf(o.Like)
	}
	read.Read, read.Untracked = cache.Read{Like: like, Live: o.Live, Whole: cache.IsUnstructured(like), Subresource: o.Subresource.Name, View: o.View}, o.Untracked
	if read.Kind, err = c.Cluster.Kinds.OfType(goType, o.Kind, "settle.OfKind"); err == nil && read.Subresource != "" {
		read.Kind, err = c.Cluster.Kinds.Of(o.Subresource.Of)
	}
	if err != nil {
		return err
	}
	switch {
	case o.View == nil:
	case reflect.TypeOf(o.View.Like) != goType:
		return fmt.Errorf("the view in Only takes a %T, and this %s reads %v; give both the same type", o.View.Like, o.Call, goType)
	case o.Untracked, read.Subresource != "":
		return errors.New("a read with Untracked or Subresource cannot depend on a view; remove Only")
	}
	if index := o.Query.Index; index != "" && !c.Cluster.Cache.HasIndex(read.Kind, index) {
		return fmt.Errorf("%s has no index named %q; add it with RegisterIndex before Run", read.Kind.Kind, index)
	}
	return c.Caller.BeginRead(read)
}
