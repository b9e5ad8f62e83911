package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/settle-k8s/settle"
)

// A census is a task that lists all Pods, and counts the running ones on each node.
type census struct {
	// only has settle depend on placements alone. The tuned peer always has the matching predicate.
	only bool
	// report is given the sum over the nodes.
	report func(running int)
}

// A placement is all that a census needs of a Pod.
type placement struct {
	node    string
	running bool
}

func placementOf(pod *corev1.Pod) placement {
	return placement{pod.Spec.NodeName, pod.Status.Phase == corev1.PodRunning}
}

// A headcount is the running Pods by node.
type headcount map[string]int

func (h headcount) add(pod *corev1.Pod) {
	if p := placementOf(pod); p.running {
		h[p.node]++
	}
}

func (h headcount) total() (sum int) {
	for _, count := range h {
		sum += count
	}
	return sum
}

// censusScenario has each Pod become unready. The last also fails, which alone changes the count.
func censusScenario(name string, size int, only bool) scenario {
	prepare := func(ctx context.Context, s *stage) (setting, error) {
		server, r, err := s.replay(ctx, pods(), size)
		if err != nil {
			return setting{}, err
		}
		var changes []client.Object
		for _, i := range shuffled(size) {
			changes = append(changes, r.changed(i))
		}
		last, _ := changes[size-1].(*corev1.Pod)
		last.Status.Phase = corev1.PodFailed
		return inTurn(server, "", changes), nil
	}
	measure := func(ctx context.Context, t *trial) error {
		return measureChanges(ctx, t, name, size, size-1, func(report func(int)) (func(context.Context) error, error) {
			return t.contender.newCensus(t.server, census{only, report})
		})
	}
	return scenario{name: name, needs: []kind{pods()}, settleOnly: only, maxRuns: changeRuns, prepare: prepare, measure: measure}
}

func (s settler) newCensus(cfg *rest.Config, c census) (func(context.Context) error, error) {
	m, err := s.newManager(cfg, settle.Options{})
	if err != nil {
		return nil, err
	}
	var opts []settle.ReadOption
	if c.only {
		opts = append(opts, settle.Only(func(pod *corev1.Pod) any { return placementOf(pod) }))
	}
	return m.Run, settle.RegisterTask(m, settle.Task{Name: "census", Run: func(ctx context.Context, p *settle.Pass) error {
		all, err := settle.List[*corev1.Pod](ctx, p, opts...)
		if err != nil {
			return err
		}
		counts := headcount{}
		for _, pod := range all {
			counts.add(pod)
		}
		c.report(counts.total())
		return nil
	}})
}

func (p peer) newCensus(cfg *rest.Config, c census) (func(context.Context) error, error) {
	m, err := manager.New(cfg, p.options)
	if err != nil {
		return nil, err
	}
	oneKey := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: "census"}}}
	})
	b := builder.ControllerManagedBy(m).Named("census").Watches(&corev1.Pod{}, oneKey)
	if p.filters {
		b = b.WithEventFilter(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
			before, _ := e.ObjectOld.(*corev1.Pod)
			after, _ := e.ObjectNew.(*corev1.Pod)
			return placementOf(before) != placementOf(after)
		}})
	}
	return m.Start, b.Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		var all corev1.PodList
		if err := m.GetClient().List(ctx, &all); err != nil {
			return reconcile.Result{}, err
		}
		counts := headcount{}
		for i := range all.Items {
			counts.add(&all.Items[i])
		}
		c.report(counts.total())
		return reconcile.Result{}, nil
	}))
}
