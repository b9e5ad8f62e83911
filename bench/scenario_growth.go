package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/internal/report"
	"github.com/settle-k8s/settle/bench/internal/usage"
	databasev1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

// A growth is work whose cost could grow faster than its size. It is measured at a usual size and at ten times it.
type growth struct {
	name   string
	title  string // with %s for the size
	usual  int
	target report.Target
	// measure returns the CPU for one unit of the work.
	measure func(context.Context, *workbench) (time.Duration, error)
}

// size scales the usual one with -objects.
func (g growth) size(p plan) int { return max(g.usual*p.Objects/10_000, 1) }

func growthScenarios() (all []scenario) {
	for _, g := range growths() {
		all = append(all, scenario{name: g.name, settleOnly: true, prepare: onRealServer, measure: g.atBothSizes})
	}
	return all
}

func (g growth) atBothSizes(ctx context.Context, t *trial) error {
	for _, factor := range []int{1, 10} {
		user, namespace, err := t.newUserWithNamespace(ctx)
		if err != nil {
			return err
		}
		b := &workbench{trial: t, size: factor * g.size(t.plan), user: user, namespace: namespace, passed: make(chan error, 1)}
		b.options = settle.Options{Name: "growth", Namespaces: []string{namespace}, Logger: slog.New(slog.DiscardHandler)}
		cpu, err := g.measure(ctx, b)
		if err != nil {
			return fmt.Errorf("at a size of %d: %w", b.size, err)
		}
		t.record(fmt.Sprint("times ", factor), cpu.Seconds())
	}
	return nil
}

func growthRows(p plan) (rows []row) {
	for _, g := range growths() {
		usual, larger := g.name+"/times 1", g.name+"/times 10"
		rows = append(rows,
			row{title: fmt.Sprintf(g.title, report.Thousands(g.size(p))), metric: usual, unit: report.Seconds},
			row{title: "… at " + report.Thousands(10*g.size(p)), metric: larger, over: usual, unit: report.Factor, target: g.target},
		)
	}
	return rows
}

func presentGrowth(s *stage, all results) presentation {
	table := report.Table([]string{"CPU"}, all.measured(growthRows(s.plan)))
	return presentation{text: fmt.Sprintf("Medians of %d, with the range in brackets, on %s.\n\n%s", s.plan.Runs, s.hardware(), table)}
}

// A workbench is one namespace, and an operator for the one Database in it.
type workbench struct {
	*trial
	size      int
	user      *settle.Client
	namespace string

	// A growth sets these before it calls run.
	options    settle.Options
	controller settle.Controller[*databasev1.Database]

	manager *settle.Manager
	passed  chan error // what a pass returned
}

func (b *workbench) key(name string) settle.Key {
	return settle.Key{Namespace: b.namespace, Name: name}
}

func (b *workbench) nth(i int) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: b.namespace, Name: fmt.Sprint("object-", i)}
}

// fill creates as many objects as the size says.
func (b *workbench) fill(ctx context.Context, build func(i int) settle.Object) error {
	return inParallel(ctx, workers, b.size, func(ctx context.Context, i int) error { return b.user.Create(ctx, build(i)) })
}

// run calls work while the operator runs, after its first pass that succeeds. reconcile may be nil.
func (b *workbench) run(ctx context.Context, reconcile func(context.Context, *settle.Pass, *databasev1.Database) error, work func(context.Context) (time.Duration, error)) (cpu time.Duration, err error) {
	b.controller.Name, b.controller.Timeout = "growth", trialTimeout
	b.controller.Reconcile = func(ctx context.Context, p *settle.Pass, db *databasev1.Database) (err error) {
		if reconcile != nil {
			err = reconcile(ctx, p, db)
		}
		select {
		case b.passed <- err:
		default:
		}
		return err
	}
	if b.options.Scheme, err = newScheme(); err != nil {
		return 0, err
	}
	if b.manager, err = settle.NewManager(b.server, b.options); err != nil {
		return 0, err
	}
	db := &databasev1.Database{ObjectMeta: b.nth(0), Spec: databasev1.DatabaseSpec{Members: 1}}
	if err := errors.Join(settle.Register(b.manager, b.controller), b.user.Create(ctx, db)); err != nil {
		return 0, err
	}
	err = while(ctx, b.manager.Run, func(ctx context.Context) (err error) {
		// Hundreds of watches that start at once can overwhelm the server for a while.
		for err = b.awaitPass(ctx); err != nil; {
			last := err
			if err = b.awaitPass(ctx); ctx.Err() != nil {
				return errors.Join(err, last)
			}
		}
		cpu, err = work(ctx)
		return err
	})
	return cpu, err
}

func (b *workbench) awaitPass(ctx context.Context) error {
	select {
	case err := <-b.passed:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// pass runs the Database again, and waits for that.
func (b *workbench) pass(ctx context.Context) error {
	if err := b.manager.Wake(b.controller.Name, b.key(b.nth(0).Name)); err != nil {
		return err
	}
	return b.awaitPass(ctx)
}

// passes returns work that measures one of count passes, after two that warm up.
func (b *workbench) passes(count int) func(context.Context) (time.Duration, error) {
	return func(ctx context.Context) (time.Duration, error) {
		if err := errors.Join(b.pass(ctx), b.pass(ctx)); err != nil {
			return 0, err
		}
		return cpuOfEach(count, func(int) error { return b.pass(ctx) })
	}
}

func cpuOfEach(count int, work func(i int) error) (time.Duration, error) {
	before := usage.CPU()
	for i := range count {
		if err := work(i); err != nil {
			return 0, err
		}
	}
	return (usage.CPU() - before) / time.Duration(count), nil
}
