package settletest

import (
	"context"
	"log/slog"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/sim/check"
)

// A Run is one playing of a scenario, on a cluster of its own. A step that goes
// wrong ends the run, so steps return no errors.
//
// [Run.Call], [Run.Context] and [Run.Logger] are for any goroutine. [Get], [List]
// and [Run.Fatalf] are for the scenario and its invariants, and the rest for the
// scenario alone.
type Run struct{ run *check.Cluster }

// NewCluster adds a further cluster to the scenario, and returns the same run as
// seen from there: its steps, [Run.Start], [Run.Inject] and [Run.Config] act on
// that cluster. Faults strike at the writes to any cluster, Settle waits for all
// of them, and the state of each is compared. name is a DNS label.
//
// The cluster is simulated and starts empty. [Manifests] and [ServiceAccount] are
// for the first cluster alone.
func (r *Run) NewCluster(name string) *Run { return &Run{r.run.NewCluster(name)} }

// Kubeconfig returns a kubeconfig for r's cluster, to put in a Secret. Its server is
// made up, and is reached in memory by a client that has the WrapTransport of the
// configuration that [Run.Start] was given.
func (r *Run) Kubeconfig() []byte { return r.run.Kubeconfig() }

// Start runs a controller, of any framework, for the rest of the run. The
// function is the controller's main: it makes all that the process would hold in
// memory, reaches the cluster only through cfg, and returns when ctx ends. It is
// called again after each crash. Several controllers crash and restart together.
// It may elect a leader, but on the simulator it must open no port.
func (r *Run) Start(controller func(ctx context.Context, cfg *rest.Config) error) {
	r.run.Start(controller)
}

// Apply creates or updates the objects in YAML or JSON text, as "kubectl apply
// --server-side" does. Those without a namespace go in "default".
func (r *Run) Apply(manifest string) { r.run.Apply(manifest) }

// Settle waits until neither the cluster nor the outside state has changed for a
// while; see [SettleAfter]. Reads, writes that change nothing, Events and Leases
// do not count, so a controller that polls for ever can settle. The end of a
// scenario settles too.
func (r *Run) Settle() { r.run.Settle() }

// Restart stops the controllers in good order, and starts them afresh.
func (r *Run) Restart() { r.run.Restart() }

// Inject has a fault strike once, at the next write or outside call whose
// description starts with at. Writes are described as in a story: "create
// secrets", or in full "patch databases/status default/db". A fault that has
// not struck by the end fails the run.
func (r *Run) Inject(fault Fault, at string) { r.run.Inject(check.Fault(fault), at) }

// Invariant fails the run as soon as holds returns an error. It is called now
// and after every change, one call at a time, and must only read. [Get] and
// [List] show it one consistent state.
func (r *Run) Invariant(name string, holds func() error) { r.run.Invariant(name, holds) }

// Allow names an outcome that is as right as the clean run's, such as the other of two
// objects winning a race. holds recognises it, and is called at each Settle. From a
// Settle at which it answers otherwise than in the clean run, the run's state is no
// longer compared. Its invariants, the scenario's own checks and the restart still apply.
func (r *Run) Allow(name string, holds func() bool) { r.run.Allow(name, holds) }

// Outside adds the state of a fake outside system to what must settle and be the
// same in every run. state returns a copy of it that encoding/json can encode.
// The order of its lists does not count.
func (r *Run) Outside(name string, state func() any) { r.run.Outside(name, state) }

// Call marks a call to an outside system, as a place for faults. The test's fake
// of that system does its work in do, and returns what Call returns:
//
//	func (c *fakeCloud) DeleteBucket(ctx context.Context, id string) error {
//		return c.run.Call(ctx, "delete bucket", func() error { … })
//	}
//
// Call may fail without calling do, or after do has succeeded, and a controller
// that has crashed gets no further. Take the fake's lock inside do, not around
// Call. A call with [Run.Context] is the scenario's own, and meets no fault.
func (r *Run) Call(ctx context.Context, name string, do func() error) error {
	return r.run.Call(ctx, name, do)
}

// Writes returns how many writes the controllers have sent so far. It counts
// those that failed or changed nothing, but not Events and Leases.
func (r *Run) Writes() int { return r.run.Writes() }

// Fatalf fails the run, with its story, and does not return.
func (r *Run) Fatalf(format string, args ...any) { r.run.Fatalf(format, args...) }

// Context returns a context that ends with the run.
func (r *Run) Context() context.Context { return r.run.Context() }

// Config returns the administrator's configuration, for steps that need a client
// of their own. Its requests meet no faults.
func (r *Run) Config() *rest.Config { return r.run.Config() }

// Logger returns a logger for the controller. It is silent, except that a replay
// has its lines in the story.
func (r *Run) Logger() *slog.Logger { return r.run.Logger() }

// Get returns the object of type T at key, or nil if there is none. Like kubectl,
// it leaves out managedFields.
//
// Here and in [List], [Create], [Edit] and [Delete], T is a pointer to a struct that
// has the name of its kind, such as *corev1.Secret. No scheme is needed. The
// version is the name of T's package, or failing that the storage version. If two
// groups have the kind, the first word of its own must be in the package's path.
func Get[T metav1.Object](r *Run, key types.NamespacedName) T { return check.Get[T](r.run, key) }

// List returns all objects of type T, sorted by namespace and name.
func List[T metav1.Object](r *Run) []T { return check.List[T](r.run) }

// Get is the function [Get] for a kind that has no Go type.
func (r *Run) Get(kind schema.GroupVersionKind, key types.NamespacedName) *unstructured.Unstructured {
	return check.Get[*unstructured.Unstructured](r.run, key, kind)
}

// List is the function [List] for a kind that has no Go type.
func (r *Run) List(kind schema.GroupVersionKind) []*unstructured.Unstructured {
	return check.List[*unstructured.Unstructured](r.run, kind)
}

// Create creates obj, and leaves it as it is. If its kind is namespaced and it
// names no namespace, it goes in "default".
func Create[T metav1.Object](r *Run, obj T) { check.Create(r.run, obj) }

// Edit has change alter the object at key, status included, and saves the
// difference. After a conflict it calls change again.
func Edit[T metav1.Object](r *Run, key types.NamespacedName, change func(T)) {
	check.Edit(r.run, key, change)
}

// Delete deletes the object at key, as "kubectl delete --wait=false" does.
func Delete[T metav1.Object](r *Run, key types.NamespacedName) { check.Delete[T](r.run, key) }

// FailWorkload makes the workload at key fail until heal is called: a Job fails
// for good, and the Pods of the latest template of the others are not ready. The
// workload need not exist yet. It works only on the simulator.
func FailWorkload[T *appsv1.Deployment | *appsv1.StatefulSet | *batchv1.Job | *corev1.Pod](r *Run, key types.NamespacedName) (heal func()) {
	kind := reflect.TypeFor[T]().Elem().Name()
	r.run.FailWorkload(kind, key, true)
	return func() { r.run.FailWorkload(kind, key, false) }
}
