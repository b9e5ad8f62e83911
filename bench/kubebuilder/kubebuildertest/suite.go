// Package kubebuildertest holds the tests of package kubebuilder, so that they can be run with any
// manager options, such as another cache.
package kubebuildertest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/bench/kubebuilder"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/operator"
	"github.com/settle-k8s/settle/internal/sim/faults"
)

// Run tests the operator with opts, each test in a namespace of its own. The cluster must serve
// Databases and run no StatefulSet controller, whose part the tests play.
func Run(t *testing.T, cfg *rest.Config, opts ctrl.Options) {
	ctrl.SetLogger(logr.Discard())
	for name, test := range map[string]func(*env){
		"a Database becomes Ready, with Events": becomesReady,
		"it follows its ConfigMap":              followsConfig,
		"it scales and repairs its children":    scalesAndRepairs,
		"a restart writes nothing":              restartsQuietly,
	} {
		t.Run(name, func(t *testing.T) { test(newEnv(t, cfg, opts)) })
	}
}

func becomesReady(e *env) {
	e.start()
	db := e.createDatabase(v1.DatabaseSpec{Members: 2})
	e.await(db, func() bool { return holds(db, "Progressing") })
	e.rollOut(db)
	if db.Status.Members != 2 || db.Status.Version != db.Spec.Version || db.Status.Primary != "db-0.db."+db.Namespace+".svc" || len(db.Status.Conditions) != 1 {
		e.Errorf("the status is %+v", db.Status)
	}
	for _, child := range []client.Object{&corev1.Secret{}, &corev1.Service{}, &appsv1.StatefulSet{}} {
		e.await(child, func() bool { return metav1.IsControlledBy(child, db) })
	}
	var events corev1.EventList
	e.eventually("two Events", func(ctx context.Context) bool {
		return e.user.List(ctx, &events, client.InNamespace(db.Namespace)) == nil && len(events.Items) == 2
	})
}

func followsConfig(e *env) {
	e.start()
	db := e.createDatabase(v1.DatabaseSpec{Config: "db"})
	e.await(db, func() bool { return holds(db, "Blocked") })
	conf, sts := &corev1.ConfigMap{ObjectMeta: e.name, Data: map[string]string{"work_mem": "8MB"}}, &appsv1.StatefulSet{}
	e.ok(e.user.Create(e.Context(), conf))
	e.await(sts, func() bool { return slices.Contains(sts.Spec.Template.Spec.Containers[0].Args, "work_mem=8MB") })
	e.patch(conf, `{"data":null}`)
	e.await(sts, func() bool { return len(sts.Spec.Template.Spec.Containers[0].Args) == 0 })
	e.rollOut(db)
}

func scalesAndRepairs(e *env) {
	e.start()
	db, sts, service := e.createDatabase(v1.DatabaseSpec{}), &appsv1.StatefulSet{}, &corev1.Service{ObjectMeta: e.name}
	e.rollOut(db)
	e.patch(db, `{"spec":{"members":3}}`)
	e.await(sts, func() bool { return *sts.Spec.Replicas == 3 })
	e.patch(sts, `{"spec":{"replicas":0}}`)
	e.await(sts, func() bool { return *sts.Spec.Replicas == 3 })
	e.ok(e.user.Delete(e.Context(), service))
	e.await(service, func() bool { return metav1.IsControlledBy(service, db) })
}

func restartsQuietly(e *env) {
	_, stop := e.start()
	db := e.createDatabase(v1.DatabaseSpec{})
	e.rollOut(db)
	stop()

	// The status that the new process repairs shows that it has been through every child.
	e.ok(e.user.Status().Patch(e.Context(), db, client.RawPatch(types.MergePatchType, []byte(`{"status":{"primary":null}}`))))
	log, _ := e.start()
	e.await(db, func() bool { return db.Status.Primary != "" })
	for _, request := range log.Requests(faults.Match{Verb: faults.Write}) {
		if request.Subresource != "status" {
			e.Errorf("it sent %v", request)
		}
	}
}

type env struct {
	*testing.T
	cfg  *rest.Config
	opts ctrl.Options
	user client.Client     // its reads are live
	name metav1.ObjectMeta // of the Database, and so of each child
}

func newEnv(t *testing.T, cfg *rest.Config, opts ctrl.Options) *env {
	e := &env{T: t, cfg: cfg, opts: opts}
	scheme, err := operator.Scheme()
	e.ok(err)
	e.user, err = client.New(cfg, client.Options{Scheme: scheme})
	e.ok(err)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	e.ok(e.user.Create(t.Context(), namespace))
	e.name = metav1.ObjectMeta{Namespace: namespace.Name, Name: "db"}
	e.opts.Cache.DefaultNamespaces = map[string]cache.Config{namespace.Name: {}}
	e.opts.Metrics.BindAddress, e.opts.Controller.SkipNameValidation = "0", new(true)
	return e
}

func (e *env) start() (log *faults.Injector, stop func()) {
	log = faults.New()
	mgr, err := kubebuilder.NewManager(log.Wrap(e.cfg), e.opts)
	e.ok(err)
	ctx, cancel := context.WithCancel(e.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- mgr.Start(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		e.ok(<-stopped)
	})
	e.Cleanup(stop)
	return log, stop
}

func (e *env) ok(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

func (e *env) eventually(what string, done func(context.Context) bool) {
	e.Helper()
	if err := wait.PollUntilContextTimeout(e.Context(), 50*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		return done(ctx), nil
	}); err != nil {
		e.Fatalf("waiting for %s: %v", what, err)
	}
}

// await reads the Database, or its child of obj's type, into obj until done holds.
func (e *env) await(obj client.Object, done func() bool) {
	e.Helper()
	e.eventually(fmt.Sprintf("the %T", obj), func(ctx context.Context) bool {
		return e.user.Get(ctx, client.ObjectKey{Namespace: e.name.Namespace, Name: e.name.Name}, obj) == nil && done()
	})
}

func (e *env) createDatabase(spec v1.DatabaseSpec) *v1.Database {
	db := &v1.Database{ObjectMeta: e.name, Spec: spec}
	e.ok(e.user.Create(e.Context(), db))
	return db
}

func (e *env) patch(obj client.Object, json string) {
	e.Helper()
	e.ok(e.user.Patch(e.Context(), obj, client.RawPatch(types.MergePatchType, []byte(json))))
}

// rollOut reports every member as ready, and waits for db to say so too.
func (e *env) rollOut(db *v1.Database) {
	e.Helper()
	sts := &appsv1.StatefulSet{}
	e.await(sts, func() bool {
		n := *sts.Spec.Replicas
		sts.Status = appsv1.StatefulSetStatus{ObservedGeneration: sts.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n}
		return e.user.Status().Update(e.Context(), sts) == nil
	})
	e.await(db, func() bool { return holds(db, "Ready") })
}

func holds(db *v1.Database, conditionType string) bool {
	return db.Status.ObservedGeneration == db.Generation && meta.IsStatusConditionTrue(db.Status.Conditions, conditionType)
}
