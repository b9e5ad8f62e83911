package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/internal/usage"
	databasev1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/operator"
)

// explainScenario runs the Database operator with and without the record of passes. The two take
// short turns in one process, since the difference is smaller than that between runs.
func explainScenario() scenario {
	return scenario{name: "explain", settleOnly: true, prepare: onRealServer, measure: measureExplain}
}

// An explained is one of the two operators, and its Databases.
type explained struct {
	name        string
	manager     *settle.Manager
	keys        []settle.Key
	passes      atomic.Int64
	generations atomic.Int64 // passes that saw a new one
}

func newExplained(ctx context.Context, t *trial, name, debugAddress string) (*explained, error) {
	keys, err := t.createMany(ctx, max(t.databases()/10, 1), func(name metav1.ObjectMeta) settle.Object {
		return &databasev1.Database{ObjectMeta: name, Spec: databasev1.DatabaseSpec{Members: 1}}
	})
	scheme, schemeErr := operator.Scheme()
	if err := errors.Join(err, schemeErr); err != nil {
		return nil, err
	}
	o := &explained{name: name, keys: keys}
	opts := settle.Options{Name: operator.Name, Scheme: scheme, Namespaces: []string{keys[0].Namespace}, DebugAddress: debugAddress, Logger: slog.New(slog.DiscardHandler)}
	if o.manager, err = settle.NewManager(t.server, opts); err != nil {
		return nil, err
	}
	controller := operator.Controller()
	reconcile := controller.Reconcile
	controller.Reconcile = func(ctx context.Context, p *settle.Pass, db *databasev1.Database) error {
		defer o.passes.Add(1)
		if db.Status.ObservedGeneration != db.Generation {
			defer o.generations.Add(1)
		}
		return reconcile(ctx, p, db)
	}
	return o, settle.Register(o.manager, controller)
}

func measureExplain(ctx context.Context, t *trial) error {
	without, withoutErr := newExplained(ctx, t, "without", "")
	with, withErr := newExplained(ctx, t, "with", "127.0.0.1:0")
	user, userErr := t.newUser()
	if err := errors.Join(withoutErr, withErr, userErr); err != nil {
		return err
	}
	both, count := []*explained{without, with}, int64(len(with.keys))
	// turns records what work costs each operator, in the order A B B A, so that drift favours neither.
	turns := func(metric string, n int, clock func() time.Duration, work func(o *explained, turn int) error) error {
		var spent [2]time.Duration
		for turn := range 2 * n {
			i, began := (turn+1)/2%2, clock()
			if err := work(both[i], turn/2); err != nil {
				return err
			}
			spent[i] += clock() - began
		}
		for i, o := range both {
			t.record(metric+" "+o.name, spent[i].Seconds()/float64(int64(n)*count))
		}
		return nil
	}
	return while(ctx, runAll([]*settle.Manager{without.manager, with.manager}), func(ctx context.Context) error {
		if err := pollUntil(ctx, func() bool { return min(without.generations.Load(), with.generations.Load()) >= count }); err != nil {
			return err
		}
		start := time.Now()
		if err := turns("writing", 4, func() time.Duration { return time.Since(start) }, func(o *explained, turn int) error {
			want, scale := o.generations.Load()+count, fmt.Appendf(nil, `{"spec":{"members":%d}}`, 2+turn%2)
			return errors.Join(inParallel(ctx, workers, len(o.keys), func(ctx context.Context, i int) error {
				db := &databasev1.Database{ObjectMeta: metav1.ObjectMeta{Namespace: o.keys[i].Namespace, Name: o.keys[i].Name}}
				return user.Patch(ctx, db, types.MergePatchType, scale)
			}), pollUntil(ctx, func() bool { return o.generations.Load() >= want }))
		}); err != nil {
			return err
		}
		return turns("idle", 40, usage.CPU, func(o *explained, _ int) error {
			want := o.passes.Load() + count
			for _, key := range o.keys {
				if err := o.manager.Wake("database", key); err != nil {
					return err
				}
			}
			return pollUntil(ctx, func() bool { return o.passes.Load() >= want })
		})
	})
}
