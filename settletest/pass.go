package settletest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/sim/fixture"
)

const passTimeout = 30 * time.Second

var errNoPass = errors.New("no pass ended in time; an object that is being deleted has one only if the controller has a Finalize function, and the object its finalizer")

// Given is what [Pass] runs with, besides the controller and its object.
type Given struct {
	// Name is the manager's, which is part of its finalizers and of the marks on children. If empty, it is "test".
	Name string
	// Scheme maps Go types to kinds. If nil, it holds the built-in kinds.
	Scheme *runtime.Scheme
	// Objects are in the cluster before the pass, with their status.
	Objects []settle.Object
	// Manifests installs CRDs, for their defaults and validation; see [Manifests]. A kind
	// of the object, of Objects or of the controller's Owns that has none takes any fields.
	Manifests ClusterOption
	// Setup, if set, is called before the controller is registered, such as to add an index.
	Setup func(*settle.Manager) error
}

// A Result is what one pass did.
type Result[T settle.Object] struct {
	// Err is what Reconcile or Finalize returned. See [settle.ReasonOf].
	Err error
	// Object is the pass's object afterwards, or nil if it has gone.
	Object T
	// Writes are the requests that the server accepted, in order, as in "patch
	// configmaps default/shop". Events are left out.
	Writes []string
	// Objects are the others that were given or written and now exist, sorted by kind,
	// namespace and name. Those of a kind that the scheme lacks are unstructured.
	Objects []settle.Object
}

// Pass runs one pass of c over obj, for a unit test. That is a call of Reconcile, or of
// Finalize if obj has a deletionTimestamp, and all that the runtime does around it.
//
// The cluster is simulated, and nothing else acts in it: no workload rolls out and nothing
// is collected. Given objects keep their names and status, and get new UIDs, to which
// references between them are adjusted. Namespaces are made as needed, and an object
// that names none is in "default". The arguments are left as they are.
func Pass[T settle.Object](t testing.TB, c settle.Controller[T], obj T, given Given) Result[T] {
	t.Helper()
	result, err := onePass(t.Context(), c, obj, given)
	if err != nil {
		t.Fatalf("settletest.Pass: %v", err)
	}
	return result
}

func onePass[T settle.Object](ctx context.Context, c settle.Controller[T], obj T, given Given) (result Result[T], err error) {
	var installed devcluster.Options
	if given.Manifests.apply != nil {
		if err := given.Manifests.apply(&installed); err != nil {
			return result, err
		}
	}
	given.Scheme = cmp.Or(given.Scheme, scheme.Scheme)
	cluster, err := fixture.New(ctx, given.Scheme, installed.Manifests)
	if err != nil {
		return result, err
	}
	defer cluster.Close()
	for _, kind := range c.Owns {
		if err := cluster.Serve(ctx, kind); err != nil {
			return result, err
		}
	}
	objects := []runtime.Object{obj}
	for _, other := range given.Objects {
		objects = append(objects, other)
	}
	stored, err := cluster.Store(ctx, objects)
	if err != nil {
		return result, err
	}

	mgr, err := settle.NewManager(cluster.Config(), settle.Options{Name: cmp.Or(given.Name, "test"), Scheme: given.Scheme, Logger: slog.New(slog.DiscardHandler)})
	if err == nil && given.Setup != nil {
		err = given.Setup(mgr)
	}
	if err != nil {
		return result, err
	}
	running, stop := context.WithTimeoutCause(ctx, passTimeout, errNoPass)
	defer stop()
	if err := settle.Register(mgr, once(c, settle.KeyOf(stored[0]), &result.Err, stop)); err != nil {
		return result, err
	}
	if err := mgr.Run(running); err != nil {
		return result, err
	}
	if cause := context.Cause(running); errors.Is(cause, errNoPass) {
		return result, cause
	}

	after, err := cluster.Objects()
	for _, o := range after {
		if typed, ok := o.(T); ok && typed.GetUID() == stored[0].GetUID() {
			result.Object = typed
		} else {
			result.Objects = append(result.Objects, o.(settle.Object))
		}
	}
	result.Writes = cluster.Writes()
	return result, err
}

// once returns a controller that makes one pass over one key, and then calls stop. A
// manager that is stopped starts no pass, and lets the one under way save its result.
func once[T settle.Object](c settle.Controller[T], key settle.Key, returned *error, stop func()) settle.Controller[T] {
	var called atomic.Bool
	limit := func(f func(context.Context, *settle.Pass, T) error) func(context.Context, *settle.Pass, T) error {
		if f == nil {
			return nil
		}
		return func(ctx context.Context, p *settle.Pass, obj T) error {
			if settle.KeyOf(obj) != key || called.Swap(true) {
				return settle.Skip
			}
			defer stop()
			defer func() {
				if value := recover(); value != nil {
					*returned = fmt.Errorf("panic: %v", value)
					panic(value)
				}
			}()
			*returned = f(ctx, p, obj)
			return *returned
		}
	}
	manages := c.Manages
	c.Reconcile, c.Finalize = limit(c.Reconcile), limit(c.Finalize)
	c.Manages = func(ctx context.Context, r settle.Reader, obj T) (managed bool, err error) {
		if settle.KeyOf(obj) != key {
			return false, settle.Skip
		}
		if manages == nil {
			return true, nil
		}
		if managed, err = manages(ctx, r, obj); err != nil || !managed && len(obj.GetFinalizers()) == 0 {
			*returned = err
			stop()
		}
		return managed, err
	}
	return c
}
