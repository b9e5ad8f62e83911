package operator_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/operator"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/settletest"
)

const operatorNamespace = operator.Name + "-system"

func startCluster(t *testing.T, opts ...settletest.ClusterOption) *rest.Config {
	t.Helper()
	return settletest.Cluster(t, append(opts, settletest.Manifests("../config/base/crds", "../config/base/rbac.yaml"))...)
}

// An env is one test's namespace, which admits only Pods that meet the restricted standard.
type env struct {
	*testing.T
	admin *rest.Config
	user  *settle.Client // its reads are live
	key   settle.Key     // of the test's Database, and so of each child
}

func newEnv(t *testing.T, admin *rest.Config) *env {
	t.Helper()
	e := &env{T: t, admin: admin}
	e.user = e.manager(admin, settle.Options{Name: "user"}).Client()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "test-",
		Labels:       map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	e.create(ns)
	e.key = settle.Key{Namespace: ns.Name, Name: "db"}
	return e
}

// asOperator has only the rights of the generated ServiceAccount.
func asOperator(admin *rest.Config) *rest.Config {
	cfg := rest.CopyConfig(admin)
	cfg.Impersonate.UserName = "system:serviceaccount:" + operatorNamespace + ":" + operator.Name
	return cfg
}

func warningsTo(t *testing.T) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// serveWebhooks runs an operator that sees no test's Databases, so that each test can start and stop its own.
func serveWebhooks(t *testing.T, admin *rest.Config) {
	t.Helper()
	mgr, err := operator.New(asOperator(admin), settle.Options{Namespaces: []string{operatorNamespace}, Logger: warningsTo(t)})
	if err != nil {
		t.Fatal(err)
	}
	run(t, mgr)
}

// run runs mgr until stop is called, or the test ends.
func run(t *testing.T, mgr *settle.Manager) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- mgr.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-stopped; err != nil {
			t.Errorf("the operator failed: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func (e *env) manager(cfg *rest.Config, opts settle.Options) *settle.Manager {
	e.Helper()
	scheme, err := operator.Scheme()
	e.ok(err)
	opts.Scheme, opts.Logger = scheme, warningsTo(e.T)
	mgr, err := settle.NewManager(cfg, opts)
	e.ok(err)
	return mgr
}

// A process is one run of the operator.
type process struct {
	*faults.Injector
	passes    atomic.Int64
	databases atomic.Int64 // that have had a pass
	stop      func()
}

func (p *process) writes() []faults.Request { return p.Requests(faults.Match{Verb: faults.Write}) }

func (e *env) startOperator() *process {
	e.Helper()
	p := &process{Injector: faults.New()}
	mgr := e.manager(p.Wrap(asOperator(e.admin)), settle.Options{Name: operator.Name, Namespaces: []string{e.key.Namespace}})
	c := operator.Controller()
	reconcile := c.Reconcile
	var seen sync.Map
	c.Reconcile = func(ctx context.Context, pass *settle.Pass, db *v1.Database) error {
		p.passes.Add(1)
		if _, again := seen.LoadOrStore(db.UID, true); !again {
			p.databases.Add(1)
		}
		return reconcile(ctx, pass, db)
	}
	e.ok(settle.Register(mgr, c))
	p.stop = run(e.T, mgr)
	return p
}

func (e *env) ok(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

func (e *env) eventually(check func() error) {
	e.Helper()
	testenv.Eventually(e.T, check)
}

func equal[V comparable](what string, got, want V) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

func (e *env) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: e.key.Namespace, Name: name}
}

func (e *env) create(obj settle.Object) {
	e.Helper()
	e.ok(e.user.Create(e.Context(), obj))
}

func (e *env) createDatabase(spec v1.DatabaseSpec) *v1.Database {
	e.Helper()
	db := &v1.Database{ObjectMeta: e.named(e.key.Name), Spec: spec}
	e.create(db)
	return db
}

func (e *env) delete(obj settle.Object) {
	e.Helper()
	e.ok(e.user.Delete(e.Context(), obj))
}

func (e *env) patch(obj settle.Object, json string) error {
	return e.user.Patch(e.Context(), obj, types.MergePatchType, []byte(json))
}

func (e *env) refused(what string, err error, want string) {
	e.Helper()
	if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), want) {
		e.Errorf("%s: got %v, want a refusal that says %q", what, err, want)
	}
}

// get returns the test's Database, or its child of type T.
func get[T settle.Object](e *env) T {
	e.Helper()
	obj, err := settle.Get[T](e.Context(), e.user, e.key)
	e.ok(err)
	return obj
}

// await is get for an object that is yet to pass check.
func await[T settle.Object](e *env, check func(T) error) (obj T) {
	e.Helper()
	e.eventually(func() (err error) {
		if obj, err = settle.Get[T](e.Context(), e.user, e.key); err != nil {
			return err
		}
		return check(obj)
	})
	return obj
}

func awaitSuccessor[T settle.Object](e *env, old T) T {
	e.Helper()
	return await(e, func(obj T) error { return equal("is a new object", obj.GetUID() != old.GetUID(), true) })
}

func awaitGone[T settle.Object](e *env) {
	e.Helper()
	e.eventually(func() error {
		obj, err := settle.Get[T](e.Context(), e.user, e.key)
		return equal(fmt.Sprintf("the %T is gone", obj), apierrors.IsNotFound(err), true)
	})
}

func list[T settle.Object](e *env) []T {
	e.Helper()
	objects, err := settle.List[T](e.Context(), e.user, settle.InNamespace(e.key.Namespace))
	e.ok(err)
	return objects
}

// holds reads a condition as "kubectl wait --for=condition=…" does: it must be
// true, and not of an earlier generation.
func holds(db *v1.Database, conditionType string) bool {
	c := meta.FindStatusCondition(db.Status.Conditions, conditionType)
	return c != nil && c.Status == metav1.ConditionTrue && c.ObservedGeneration >= db.Generation
}

func (e *env) awaitCondition(conditionType string) *v1.Database {
	e.Helper()
	return await(e, func(db *v1.Database) error {
		if !holds(db, conditionType) {
			return fmt.Errorf("want %s at generation %d, got %+v", conditionType, db.Generation, db.Status.Conditions)
		}
		return nil
	})
}
