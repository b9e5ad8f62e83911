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
	"github.com/settle-k8s/settle/examples/database/operator"
)

// settleContender is settle with its shipped defaults, but for what the changes make of them.
func settleContender(name string, changes ...func(*settle.Options)) contender {
	newManager := func(cfg *rest.Config, opts settle.Options) (*settle.Manager, error) {
		opts.Name, opts.Logger = operator.Name, slog.New(slog.DiscardHandler)
		for _, change := range changes {
			change(&opts)
		}
		return settle.NewManager(cfg, opts)
	}
	return contender{
		name: name, watchFleet: watchFleetWithSettle,
		newLibrary: func(cfg *rest.Config, scheme *runtime.Scheme) (library, error) {
			m, err := newManager(cfg, settle.Options{Scheme: scheme})
			return settleLibrary{m}, err
		},
		newOperator: func(cfg *rest.Config, namespace string) (func(context.Context) error, error) {
			scheme, err := operator.Scheme()
			if err != nil {
				return nil, err
			}
			m, err := newManager(cfg, settle.Options{Scheme: scheme, Namespaces: []string{namespace}})
			if err != nil {
				return nil, err
			}
			controller := operator.Controller()
			controller.Workers = workers
			return m.Run, settle.Register(m, controller)
		},
	}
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
