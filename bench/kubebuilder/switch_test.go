package kubebuilder_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/kubebuilder"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/config"
	"github.com/settle-k8s/settle/examples/database/operator"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/settletest"
	"github.com/settle-k8s/settle/test/harness"
)

const leaderElectionID = "5c4f1e0a.db.example.com"

func TestSwitchingToSettle(t *testing.T) {
	ctrl.SetLogger(logr.Discard())
	cfg := settletest.Cluster(t, settletest.ManifestsFS(config.CRDs))
	t.Run("live Databases are left running", func(t *testing.T) { switchLive(newSite(t, cfg, "live")) })
	t.Run("the reconciler before", func(t *testing.T) {
		s := newSite(t, cfg, "before")
		mgr, err := ctrl.NewManager(cfg, s.oldOptions())
		harness.Must(t, err)
		harness.Must(t, (&before{mgr.GetClient(), s.deregister}).SetupWithManager(t.Context(), mgr))
		s.run(mgr.Start)
		copiesAndDeregisters(s)
	})
	t.Run("the reconciler after", func(t *testing.T) {
		s := newSite(t, cfg, "after")
		mgr, err := settle.NewManager(cfg, s.newOptions())
		harness.Must(t, err)
		harness.Must(t, after(mgr, s.deregister))
		s.run(mgr.Run)
		copiesAndDeregisters(s)
	})
}

func switchLive(s *site) {
	oldTraffic, newTraffic := faults.New(), faults.New()
	stopOld := s.run(oldOperator(s, oldTraffic.Wrap(s.cfg)).Start)
	conf := &corev1.ConfigMap{ObjectMeta: s.named("settings"), Data: map[string]string{"work_mem": "8MB"}}
	s.create(conf)
	tuned := &v1.Database{ObjectMeta: s.named("tuned"), Spec: v1.DatabaseSpec{Members: 2, Config: conf.Name}}
	s.create(tuned)
	s.awaitReady(tuned)
	oldLeader := s.leader()

	// As in a rolling update, the new operator starts beside the old, which goes on working.
	var passes sync.Map
	s.run(newOperator(s, newTraffic.Wrap(s.cfg), func(db *v1.Database, err error) {
		passes.Store(db.Name, err)
	}).Run)
	s.await("the new operator to find the Lease taken", func() bool {
		return len(newTraffic.Requests(faults.Match{Resource: "leases", Name: leaderElectionID})) > 1
	})
	plain := &v1.Database{ObjectMeta: s.named("plain")}
	s.create(plain)
	s.awaitReady(plain)
	if writes := newTraffic.Requests(faults.Match{Verb: faults.Write}); len(writes) > 0 || s.leader() != oldLeader {
		s.Fatalf("while %s led, the new operator wrote %v", oldLeader, writes)
	}
	running := s.children()
	if len(running) != 2*3+3*2 { // three children for each Database; a Pod and a claim for each member
		s.Fatalf("before the switch there are %v", running)
	}

	stopOld()
	for _, db := range []*v1.Database{tuned, plain} {
		s.await("a clean pass of "+db.Name, func() bool {
			err, ran := passes.Load(db.Name)
			return ran && err == nil
		})
		s.awaitReady(db)
		if !slices.Equal(db.Finalizers, []string{finalizer}) {
			s.Errorf("%s has the finalizers %v", db.Name, db.Finalizers)
		}
		// Once it has seen the latest spec, the StatefulSet controller has decided on any restart.
		sts := &appsv1.StatefulSet{ObjectMeta: s.named(db.Name)}
		s.awaitObject(sts, func() bool { return sts.Status.ObservedGeneration == sts.Generation })
	}
	if leader := s.leader(); leader == oldLeader || leader == "" {
		s.Errorf("the new operator works while the Lease is held by %q", leader)
	}
	now := s.children()
	if maps.DeleteFunc(running, func(name, identity string) bool { return now[name] == identity }); len(running) > 0 {
		s.Fatalf("the switch replaced or restarted %v; now there are %v", running, now)
	}

	// The old operator set the arguments, and the new one set them to the same. They go all the same.
	harness.Must(s.T, s.user.Patch(s.Context(), conf, client.RawPatch(types.MergePatchType, []byte(`{"data":null}`))))
	sts := &appsv1.StatefulSet{ObjectMeta: s.named(tuned.Name)}
	s.awaitObject(sts, func() bool { return len(sts.Spec.Template.Spec.Containers[0].Args) == 0 })
	s.deleteAndAwaitCleanup(plain)
}

// oldOperator is the Kubebuilder one, with leader election and a finalizer.
func oldOperator(s *site, cfg *rest.Config) ctrl.Manager {
	opts := s.oldOptions()
	opts.LeaderElection, opts.LeaderElectionReleaseOnCancel = true, true
	opts.LeaderElectionID, opts.LeaderElectionNamespace = leaderElectionID, s.namespace
	mgr, err := kubebuilder.NewManager(cfg, opts)
	harness.Must(s.T, err)
	harness.Must(s.T, ctrl.NewControllerManagedBy(mgr).Named("finalizer").For(&v1.Database{}).Complete(
		reconcile.AsReconciler(mgr.GetClient(), finalizerAdder{mgr.GetClient()})))
	return mgr
}

type finalizerAdder struct{ client.Client }

func (r finalizerAdder) Reconcile(ctx context.Context, db *v1.Database) (ctrl.Result, error) {
	if !controllerutil.AddFinalizer(db, finalizer) {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, r.Update(ctx, db)
}

// newOperator is the example's, under the old one's names. It reports how each pass ends.
func newOperator(s *site, cfg *rest.Config, passed func(*v1.Database, error)) *settle.Manager {
	opts, controller := s.newOptions(), operator.Controller()
	opts.LeaseDuration = 6 * time.Second // so that it looks at the Lease often

	opts.LeaderElection = true
	opts.LeaseName = leaderElectionID
	opts.LeaseNamespace = s.namespace
	controller.Finalizer = finalizer
	controller.FormerFieldManagers = []string{kubebuilder.FieldManager}

	controller.Finalize = func(ctx context.Context, _ *settle.Pass, db *v1.Database) error { return s.deregister(ctx, db) }
	controller.Reconcile = func(ctx context.Context, p *settle.Pass, db *v1.Database) error {
		err := operator.Controller().Reconcile(ctx, p, db)
		passed(db, err)
		return err
	}
	mgr, err := settle.NewManager(cfg, opts)
	harness.Must(s.T, err)
	harness.Must(s.T, settle.Register(mgr, controller))
	return mgr
}

func copiesAndDeregisters(s *site) {
	db := &v1.Database{ObjectMeta: s.named("db"), Spec: v1.DatabaseSpec{Config: "conf"}}
	s.create(db)
	s.awaitObject(db, func() bool { return meta.IsStatusConditionFalse(db.Status.Conditions, "Ready") })
	s.create(&corev1.ConfigMap{ObjectMeta: s.named("conf"), Data: map[string]string{"work_mem": "8MB"}})
	s.awaitReady(db)
	copied := &corev1.ConfigMap{ObjectMeta: s.named("db-settings")}
	s.awaitObject(copied, func() bool { return copied.Data["work_mem"] == "8MB" && metav1.IsControlledBy(copied, db) })
	s.deleteAndAwaitCleanup(db)
}

// A site is one test's namespace.
type site struct {
	*testing.T
	cfg          *rest.Config
	scheme       *runtime.Scheme
	user         client.Client
	namespace    string
	deregistered atomic.Value // the UID of the last Database that was
}

func newSite(t *testing.T, cfg *rest.Config, namespace string) *site {
	scheme, err := operator.Scheme()
	harness.Must(t, err)
	harness.Must(t, coordinationv1.AddToScheme(scheme))
	user, err := client.New(cfg, client.Options{Scheme: scheme})
	harness.Must(t, err)
	s := &site{T: t, cfg: cfg, scheme: scheme, user: user, namespace: namespace}
	s.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	return s
}

func (s *site) oldOptions() ctrl.Options {
	opts := ctrl.Options{Scheme: s.scheme, Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{s.namespace: {}}}}
	opts.Metrics.BindAddress, opts.Controller.SkipNameValidation = "0", new(true)
	return opts
}

func (s *site) newOptions() settle.Options {
	return settle.Options{Name: operator.Name, Scheme: s.scheme, Namespaces: []string{s.namespace}, Logger: slog.New(slog.DiscardHandler)}
}

// run runs an operator until it is stopped, or the test ends.
func (s *site) run(operator func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- operator(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-stopped; err != nil {
			s.Error(err)
		}
	})
	s.Cleanup(stop)
	return stop
}

func (s *site) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: name}
}

func (s *site) create(obj client.Object) {
	s.Helper()
	harness.Must(s.T, s.user.Create(s.Context(), obj))
}

func (s *site) await(what string, done func() bool) {
	s.Helper()
	testenv.Eventually(s, func() error {
		if !done() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
}

func (s *site) awaitObject(obj client.Object, done func() bool) {
	s.Helper()
	key := settle.KeyOf(obj)
	s.await(fmt.Sprintf("%T %s", obj, key), func() bool { return s.user.Get(s.Context(), key, obj) == nil && done() })
}

func (s *site) awaitReady(db *v1.Database) {
	s.Helper()
	s.awaitObject(db, func() bool {
		return meta.IsStatusConditionTrue(db.Status.Conditions, "Ready") && len(db.Finalizers) > 0
	})
}

func (s *site) deregister(_ context.Context, db *v1.Database) error {
	s.deregistered.Store(db.UID)
	return nil
}

func (s *site) deleteAndAwaitCleanup(db *v1.Database) {
	s.Helper()
	harness.Must(s.T, s.user.Delete(s.Context(), db))
	s.await(db.Name+" to go", func() bool { return apierrors.IsNotFound(s.user.Get(s.Context(), settle.KeyOf(db), &v1.Database{})) })
	if s.deregistered.Load() != db.UID {
		s.Errorf("%s went without being deregistered", db.Name)
	}
}

// leader returns the holder of the namespace's one Lease.
func (s *site) leader() string {
	s.Helper()
	var leases coordinationv1.LeaseList
	if harness.Must(s.T, s.user.List(s.Context(), &leases, client.InNamespace(s.namespace))); len(leases.Items) != 1 {
		s.Fatalf("there are %d Leases", len(leases.Items))
	}
	return *leases.Items[0].Spec.HolderIdentity
}

// children describes each child, Pod and claim by what a replacement or a restart would change.
func (s *site) children() map[string]string {
	found := map[string]string{}
	for _, list := range []client.ObjectList{
		&corev1.SecretList{}, &corev1.ServiceList{}, &appsv1.StatefulSetList{}, &corev1.PodList{}, &corev1.PersistentVolumeClaimList{},
	} {
		harness.Must(s.T, s.user.List(s.Context(), list, client.InNamespace(s.namespace)))
		harness.Must(s.T, meta.EachListItem(list, func(item runtime.Object) error {
			obj := item.(client.Object)
			identity := fmt.Sprint(obj.GetUID(), " ", obj.GetDeletionTimestamp())
			switch obj := obj.(type) {
			case *appsv1.StatefulSet:
				identity += " " + obj.Status.UpdateRevision
			case *corev1.Secret:
				identity += fmt.Sprintf(" %x", sha256.Sum256(obj.Data[corev1.BasicAuthPasswordKey]))
			}
			found[fmt.Sprintf("%T %s", obj, obj.GetName())] = identity
			return nil
		}))
	}
	return found
}
