package main

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/settle-k8s/settle/bench/internal/report"
)

// backlogWork is the time that all the start-up passes take between them, waiting as if for I/O.
const backlogWork = 20 * time.Second

// backlogScenario changes Pods while a controller that has just started works through them all.
func backlogScenario() scenario {
	return scenario{name: "backlog", needs: []kind{pods()}, prepare: onRealServer, measure: measureBacklog}
}

func measureBacklog(ctx context.Context, t *trial) error {
	l, err := t.newLibrary()
	if err != nil {
		return err
	}
	var (
		mu              sync.Mutex
		passes          int
		backlogEnded    time.Time
		changed, delays = map[string]bool{}, []float64{}
		began           = time.Now()
	)
	if err := l.control(func(pod *corev1.Pod) {
		now, sent := time.Now(), changedAt(pod)
		mu.Lock()
		if passes++; passes == t.seeded() {
			backlogEnded = now
		}
		if sent.After(began) && !changed[pod.Name] {
			changed[pod.Name] = true
			if backlogEnded.IsZero() || sent.Before(backlogEnded) {
				delays = append(delays, now.Sub(sent).Seconds())
			}
		}
		mu.Unlock()
		time.Sleep(backlogWork / time.Duration(t.seeded()))
	}); err != nil {
		return err
	}
	until := func(ctx context.Context, done func() bool) error {
		return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
			mu.Lock()
			defer mu.Unlock()
			return done(), nil
		})
	}
	if err := while(ctx, l.run, func(ctx context.Context) error {
		if err := until(ctx, func() bool { return passes > 0 }); err != nil {
			return err
		}
		if err := t.cue(changePods); err != nil {
			return err
		}
		return until(ctx, func() bool { return len(changed) == t.changeCount() })
	}); err != nil {
		return err
	}
	if len(delays) == 0 {
		return errors.New("the backlog had gone before the first change; try again on a quieter machine")
	}
	t.record("median", report.Median(delays))
	t.record("p99", report.Percentile(delays, 99))
	return nil
}
