package main

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/settle-k8s/settle/bench/internal/dataset"
	"github.com/settle-k8s/settle/bench/kubebuilder"
)

const workloadIndex, ownerIndex = "workload", "owner"

// A peer is a way to set up controller-runtime.
type peer struct {
	options        manager.Options
	indexed        bool // Pods have field indexes for the lists that are measured
	readsItsWrites bool // in the operator, which alone writes
	filters        bool // the census has a predicate
}

func (p peer) contender(name string) contender {
	p.options.Metrics.BindAddress, p.options.Controller.MaxConcurrentReconciles = "0", workers
	return contender{
		name: name, module: "controller-runtime", newLibrary: p.newLibrary, newOperator: p.newOperator,
		newCensus: p.newCensus, newParent: p.newParent, watchFleet: p.watchFleet,
	}
}

func (p peer) newLibrary(cfg *rest.Config, scheme *runtime.Scheme) (library, error) {
	p.options.Scheme = scheme
	m, err := manager.New(cfg, p.options)
	return peerLibrary{m, p.indexed}, err
}

func (p peer) newOperator(cfg *rest.Config, namespace string, passed func()) (databaseOperator, error) {
	p.options.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	if p.readsItsWrites {
		p.options.Client.Cache = &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}
	}
	var queue workqueue.TypedRateLimitingInterface[reconcile.Request]
	takeQueue := source.Func(func(_ context.Context, q workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		queue = q
		return nil
	})
	m, err := kubebuilder.NewMeasuredManager(cfg, p.options, kubebuilder.Hooks{Source: takeQueue, Reconciled: passed})
	if err != nil {
		return databaseOperator{}, err
	}
	return databaseOperator{m.Start, func(key client.ObjectKey) error {
		queue.Add(reconcile.Request{NamespacedName: key})
		return nil
	}}, nil
}

type peerLibrary struct {
	manager manager.Manager
	indexed bool
}

func (l peerLibrary) control(pass func(*corev1.Pod)) error {
	return builder.ControllerManagedBy(l.manager).For(&corev1.Pod{}).Complete(
		reconcile.AsReconciler(l.manager.GetClient(), podReconciler(pass)))
}

type podReconciler func(*corev1.Pod)

func (pass podReconciler) Reconcile(_ context.Context, pod *corev1.Pod) (reconcile.Result, error) {
	pass(pod)
	return reconcile.Result{}, nil
}

func (l peerLibrary) run(ctx context.Context) error { return l.manager.Start(ctx) }

func (l peerLibrary) sync(ctx context.Context, k kind) error {
	if _, err := l.get(ctx, k, absentKey()); client.IgnoreNotFound(err) != nil || !l.indexed || k.name != pods().name {
		return client.IgnoreNotFound(err)
	}
	indexer := l.manager.GetFieldIndexer()
	return errors.Join(
		indexer.IndexField(ctx, k.newObject(), workloadIndex, func(pod client.Object) []string { return []string{pod.GetLabels()[dataset.WorkloadLabel]} }),
		indexer.IndexField(ctx, k.newObject(), ownerIndex, func(pod client.Object) []string { return []string{controllerUID(pod)} }),
	)
}

func (l peerLibrary) get(ctx context.Context, k kind, key client.ObjectKey) (client.Object, error) {
	obj := k.newObject()
	return obj, l.manager.GetClient().Get(ctx, key, obj)
}

func (l peerLibrary) list(ctx context.Context, k kind, q query) ([]client.Object, error) {
	list, opts := k.newList(), []client.ListOption{client.InNamespace(q.namespace)}
	switch {
	case q.workload != "" && l.indexed:
		opts = append(opts, client.MatchingFields{workloadIndex: q.workload})
	case q.workload != "":
		opts = append(opts, client.MatchingLabels{dataset.WorkloadLabel: q.workload})
	case q.owner != "" && l.indexed:
		opts = append(opts, client.MatchingFields{ownerIndex: string(q.owner)})
	}
	err := l.manager.GetClient().List(ctx, list, opts...)
	if q.owner != "" && !l.indexed { // without an index, all it can do is sift the namespace
		return slices.DeleteFunc(items(list), func(obj client.Object) bool { return controllerUID(obj) != string(q.owner) }), err
	}
	return items(list), err
}

func controllerUID(obj client.Object) string {
	if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
		return string(owner.UID)
	}
	return ""
}
