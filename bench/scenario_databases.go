package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	databasev1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

const (
	createFirst cue = "take one Database to Ready"
	createAll   cue = "take the other Databases to Ready"
)

// databaseScenario runs the Database operator in a fresh namespace, until all is Ready and then with
// nothing to do.
func databaseScenario() scenario {
	return scenario{name: "databases", prepare: prepareDatabases, measure: measureDatabases}
}

func measureDatabases(ctx context.Context, t *trial) error {
	var passes atomic.Int64
	operator, err := t.contender.newOperator(t.server, t.namespace, func() { passes.Add(1) })
	if err != nil {
		return err
	}
	return while(ctx, operator.run, func(ctx context.Context) error {
		if err := t.cue(createFirst); err != nil { // so that the clock starts with the operator running
			return err
		}
		if err := t.recordCPU("cpu", 1, func() error {
			began := time.Now()
			err := t.cue(createAll)
			t.record("time", time.Since(began).Seconds())
			// Events are sent in the background, and count too.
			for sent := int64(0); err == nil && sent != t.requests.all.Load(); time.Sleep(200 * time.Millisecond) {
				sent = t.requests.all.Load()
			}
			return err
		}); err != nil {
			return err
		}
		t.record("requests", float64(t.requests.all.Load()))
		t.record("events", float64(t.requests.events.Load()))
		t.record("conflicts", float64(t.requests.conflicts.Load()))
		return measureIdlePasses(ctx, t, operator, &passes)
	})
}

// measureIdlePasses wakes each of the Ready Databases in turn, and goes round them several times.
func measureIdlePasses(ctx context.Context, t *trial, operator databaseOperator, passes *atomic.Int64) error {
	count := t.databases() + 1
	round := func() error {
		want := passes.Load() + int64(count)
		for _, i := range shuffled(count) {
			if err := operator.wake(client.ObjectKey{Namespace: t.namespace, Name: databaseName(i)}); err != nil {
				return err
			}
		}
		return pollUntil(ctx, func() bool { return passes.Load() >= want })
	}
	if err := round(); err != nil { // to warm up
		return err
	}
	before := passes.Load()
	cpu, err := t.cpuWithoutWrites(ctx, "idle", func() (err error) {
		for err == nil && passes.Load()-before < int64(t.idlePasses()) {
			err = round()
		}
		return err
	})
	if err == nil {
		t.record("idle", cpu.Seconds()/float64(passes.Load()-before))
	}
	return err
}

// idlePasses is enough for the peer to collect garbage a few times.
func (p plan) idlePasses() int { return p.Objects * 3 / 10 }

func databaseName(i int) string { return fmt.Sprint("db-", i) }

// A databaseUser creates Databases and waits for them. It also plays the StatefulSet controller.
type databaseUser struct {
	client    client.Client
	namespace string
	created   int

	mu    sync.Mutex
	ready sets.Set[string]
}

func prepareDatabases(ctx context.Context, s *stage) (setting, error) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "databases-"}}
	if err := s.client.Create(ctx, namespace); err != nil {
		return setting{}, err
	}
	u := &databaseUser{client: s.client, namespace: namespace.Name, ready: sets.New[string]()}
	opts := manager.Options{Scheme: s.client.Scheme(), Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{u.namespace: {}}}}
	opts.Metrics.BindAddress, opts.Controller.SkipNameValidation, opts.Controller.MaxConcurrentReconciles = "0", new(true), 2*workers
	m, err := manager.New(s.plane.Config(), opts)
	if err != nil {
		return setting{}, err
	}
	if err := errors.Join(
		builder.ControllerManagedBy(m).For(&appsv1.StatefulSet{}).Complete(reconcile.AsReconciler(m.GetClient(), rollOut{s.client})),
		builder.ControllerManagedBy(m).For(&databasev1.Database{}).Complete(reconcile.AsReconciler(m.GetClient(), u)),
	); err != nil {
		return setting{}, err
	}
	running, stop := context.WithCancelCause(ctx)
	var background sync.WaitGroup
	background.Go(func() { stop(m.Start(running)) })
	return setting{
		server: s.plane.Config(), namespace: u.namespace,
		cues: map[cue]func(context.Context) error{
			createFirst: func(context.Context) error { return u.bringUp(running, 1) },
			createAll:   func(context.Context) error { return u.bringUp(running, s.plan.databases()) },
		},
		close: func() {
			stop(nil)
			background.Wait()
		},
	}, nil
}

// bringUp creates count more Databases, and returns when all are Ready.
func (u *databaseUser) bringUp(ctx context.Context, count int) error {
	if err := inParallel(ctx, workers, count, func(ctx context.Context, i int) error {
		name := metav1.ObjectMeta{Namespace: u.namespace, Name: databaseName(u.created + i)}
		return u.client.Create(ctx, &databasev1.Database{ObjectMeta: name, Spec: databasev1.DatabaseSpec{Members: 2}})
	}); err != nil {
		return err
	}
	u.created += count
	if pollUntil(ctx, func() bool {
		u.mu.Lock()
		defer u.mu.Unlock()
		return len(u.ready) == u.created
	}) != nil {
		return fmt.Errorf("waiting for Databases to be Ready: %w", context.Cause(ctx))
	}
	return nil
}

func (u *databaseUser) Reconcile(_ context.Context, db *databasev1.Database) (reconcile.Result, error) {
	if meta.IsStatusConditionTrue(db.Status.Conditions, "Ready") {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.ready.Insert(db.Name)
	}
	return reconcile.Result{}, nil
}

// rollOut reports at once that every member of a StatefulSet is ready.
type rollOut struct{ client client.Client }

func (r rollOut) Reconcile(ctx context.Context, sts *appsv1.StatefulSet) (reconcile.Result, error) {
	if sts.Status.ObservedGeneration == sts.Generation {
		return reconcile.Result{}, nil
	}
	n := *sts.Spec.Replicas
	sts.Status = appsv1.StatefulSetStatus{ObservedGeneration: sts.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n}
	return reconcile.Result{}, r.client.Status().Update(ctx, sts)
}
