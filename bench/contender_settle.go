package main

import (
	"context"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/internal/dataset"
	databasev1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/operator"
)

// A settler is a way to set up settle: its shipped defaults, but for what these make of them.
type settler []func(*settle.Options)

func settleContender(name string, changes ...func(*settle.Options)) contender {
	s := settler(changes)
	return contender{
		name: name, module: "settle", newLibrary: s.newLibrary, newOperator: s.newOperator,
		newCensus: s.newCensus, newParent: s.newParent, watchFleet: watchFleetWithSettle,
	}
}

func (s settler) newManager(cfg *rest.Config, opts settle.Options) (*settle.Manager, error) {
	opts.Name, opts.Logger = operator.Name, slog.New(slog.DiscardHandler)
	for _, change := range s {
		change(&opts)
	}
	return settle.NewManager(cfg, opts)
}

func (s settler) newLibrary(cfg *rest.Config, scheme *runtime.Scheme) (library, error) {
	m, err := s.newManager(cfg, settle.Options{Scheme: scheme})
	return settleLibrary{m}, err
}

func (s settler) newOperator(cfg *rest.Config, namespace string, passed func()) (databaseOperator, error) {
	scheme, err := operator.Scheme()
	if err != nil {
		return databaseOperator{}, err
	}
	m, err := s.newManager(cfg, settle.Options{Scheme: scheme, Namespaces: []string{namespace}})
	if err != nil {
		return databaseOperator{}, err
	}
	controller := operator.Controller()
	reconcile := controller.Reconcile
	controller.Workers = workers
	controller.Reconcile = func(ctx context.Context, p *settle.Pass, db *databasev1.Database) error {
		defer passed()
		return reconcile(ctx, p, db)
	}
	wake := func(key client.ObjectKey) error { return m.Wake(controller.Name, key) }
	return databaseOperator{m.Run, wake}, settle.Register(m, controller)
}

type settleLibrary struct{ manager *settle.Manager }

func (l settleLibrary) control(pass func(*corev1.Pod)) error {
	return settle.Register(l.manager, settle.Controller[*corev1.Pod]{
		Name: "pods", Workers: workers,
		Reconcile: func(_ context.Context, _ *settle.Pass, pod *corev1.Pod) error {
			pass(pod)
			return nil
		},
	})
}

func (l settleLibrary) run(ctx context.Context) error { return l.manager.Run(ctx) }

func (l settleLibrary) sync(ctx context.Context, k kind) error {
	_, err := l.get(ctx, k, absentKey())
	return client.IgnoreNotFound(err)
}

func (l settleLibrary) get(ctx context.Context, k kind, key client.ObjectKey) (client.Object, error) {
	return k.get(ctx, l.manager.Client(), key)
}

func (l settleLibrary) list(ctx context.Context, k kind, q query) ([]client.Object, error) {
	opts := []settle.ReadOption{settle.InNamespace(q.namespace)}
	if q.workload != "" {
		opts = append(opts, settle.Matching(labels.SelectorFromSet(labels.Set{dataset.WorkloadLabel: q.workload})))
	}
	if q.owner != "" {
		opts = append(opts, settle.OwnedBy(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: q.owner}}))
	}
	return k.list(ctx, l.manager.Client(), opts...)
}

func absentKey() client.ObjectKey {
	return client.ObjectKey{Namespace: corev1.NamespaceDefault, Name: "absent"}
}
