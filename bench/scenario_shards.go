package main

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/internal/usage"
)

const (
	shardCount = 12
	passWait   = 50 * time.Millisecond
)

// shardScenario times one pass for each of a fixed set of keys, so that an uneven spread counts against it.
func shardScenario() scenario {
	return scenario{name: "shards", settleOnly: true, prepare: onRealServer, measure: measureShards}
}

func measureShards(ctx context.Context, t *trial) error {
	keys, err := t.createMany(ctx, t.databases(), func(name metav1.ObjectMeta) settle.Object { return &corev1.ConfigMap{ObjectMeta: name} })
	if err != nil {
		return err
	}
	for _, replicas := range []int{1, 4} {
		took, err := timeReplicas(ctx, t, keys, replicas)
		if err != nil {
			return err
		}
		t.record(fmt.Sprint("rate of ", replicas), float64(len(keys))/took.Seconds())
	}
	return nil
}

func timeReplicas(ctx context.Context, t *trial, keys []settle.Key, replicas int) (took time.Duration, err error) {
	var passes atomic.Int64
	var timing atomic.Bool
	managers, namespace := make([]*settle.Manager, replicas), keys[0].Namespace
	for i := range managers {
		opts := settle.Options{Name: "shards", Namespaces: []string{namespace}, Shards: shardCount, LeaseNamespace: namespace, Logger: slog.New(slog.DiscardHandler)}
		if managers[i], err = settle.NewManager(t.server, opts); err != nil {
			return 0, err
		}
		if err := settle.Register(managers[i], settle.Controller[*corev1.ConfigMap]{Name: "wait", Workers: workers, Reconcile: func(context.Context, *settle.Pass, *corev1.ConfigMap) error {
			if timing.Load() {
				time.Sleep(passWait)
				passes.Add(1)
			}
			return nil
		}}); err != nil {
			return 0, err
		}
	}
	err = while(ctx, runAll(managers), func(ctx context.Context) error {
		if err := pollUntil(ctx, func() bool {
			var ready float64
			for _, m := range managers {
				if ready += usage.Gauge(m.Metrics(), "settle_objects"); usage.Gauge(m.Metrics(), "settle_shards_held") != float64(shardCount/replicas) || usage.Gauge(m.Metrics(), "workqueue_depth") > 0 {
					return false
				}
			}
			return int(ready) == len(keys)
		}); err != nil {
			return err
		}
		timing.Store(true)
		began := time.Now()
		for _, m := range managers {
			for _, key := range keys {
				if err := m.Wake("wait", key); err != nil {
					return err
				}
			}
		}
		err := pollUntil(ctx, func() bool { return passes.Load() >= int64(len(keys)) })
		took = time.Since(began)
		return err
	})
	if err == nil && passes.Load() != int64(len(keys)) {
		err = fmt.Errorf("%d replicas made %d passes for %d keys", replicas, passes.Load(), len(keys))
	}
	return took, err
}
