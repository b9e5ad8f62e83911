package main

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/bench/internal/report"
	"github.com/settle-k8s/settle/bench/internal/usage"
)

// These scenarios read recorded Pods: as many as the real server holds, and these multiples of that.
const relistFactor, largeFactor = 5, 10

const (
	changeOne   cue = "change one Pod"
	changeAll   cue = "change every Pod"
	forceRelist cue = "expire the watch"
	checkRelist cue = "check that it listed twice"
)

func recordedScenario(name string, count int, measure func(context.Context, kindReader) error) scenario {
	prepare := func(ctx context.Context, s *stage) (setting, error) {
		server, r, err := s.replay(ctx, pods(), count)
		if err != nil {
			return setting{}, err
		}
		last := r.lastToChange()
		return setting{server: server.Config(), close: server.Close, cues: map[cue]func(context.Context) error{
			changeOne: func(context.Context) error { return server.Modify(r.changed(last)) },
			changeAll: func(context.Context) error {
				var burst []client.Object
				for _, i := range shuffled(count) {
					if i != last {
						burst = append(burst, r.changed(i))
					}
				}
				return server.Modify(append(burst, r.changed(last))...)
			},
			forceRelist: func(context.Context) error { return errors.Join(server.Expire(), server.Modify(r.changed(last))) },
			checkRelist: func(context.Context) error {
				if server.Lists() != 2 {
					return errors.New("the contender did not list exactly twice")
				}
				return nil
			},
		}}, nil
	}
	return scenario{name: name, needs: []kind{pods()}, prepare: prepare, measure: withReader(pods(), measure)}
}

// burstScenario measures watch events that come without a pause, and what a reader does to the
// watch. It also gives the figures that those of largeScenario are compared with.
func burstScenario(p plan) scenario {
	return recordedScenario("burst", p.Objects, func(ctx context.Context, s kindReader) error {
		if err := measureAtSize(ctx, s, s.Objects); err != nil {
			return err
		}
		if err := s.recordCPU("event", s.Objects, func() error {
			_, err := s.absorb(ctx, changeAll, 10*time.Millisecond)
			return err
		}); err != nil || s.Quick {
			return err
		}
		if err := recordLag(ctx, s, "lag"); err != nil {
			return err
		}
		listEverything := func(ctx context.Context) (err error) {
			for err == nil && ctx.Err() == nil {
				_, err = s.list(context.WithoutCancel(ctx), s.kind, query{})
			}
			return err
		}
		return while(ctx, listEverything, func(ctx context.Context) error { return recordLag(ctx, s, "lag with reader") })
	})
}

func recordLag(ctx context.Context, s kindReader, metric string) error {
	var lags []float64
	for range 100 {
		lag, err := s.absorb(ctx, changeOne, 100*time.Microsecond)
		if err != nil {
			return err
		}
		lags = append(lags, lag.Seconds())
	}
	s.record(metric, report.Percentile(lags, 99))
	return nil
}

func largeScenario(p plan) scenario {
	sc := recordedScenario("large", largeFactor*p.Objects, func(ctx context.Context, s kindReader) error {
		return measureAtSize(ctx, s, largeFactor*s.Objects)
	})
	sc.settleOnly = true
	return sc
}

func measureAtSize(ctx context.Context, s kindReader, count int) error {
	if err := s.load(ctx, count); err != nil || s.Quick || s.contender.name != s.contenders()[0].name {
		return err
	}
	if err := s.recordListOfTen(ctx, "list by label", byLabel); err != nil {
		return err
	}
	return s.recordListOfTen(ctx, "list by owner", byOwner)
}

// relistScenario measures peak memory, and what a relist does to a reader. It forces no collection.
func relistScenario(p plan) scenario {
	return recordedScenario("relist", relistFactor*p.Objects, func(ctx context.Context, s kindReader) error {
		if err := s.sync(ctx, s.kind); err != nil {
			return err
		}
		var waits []float64
		read := func(ctx context.Context) (err error) {
			for key := lastKey(); err == nil && (ctx.Err() == nil || waits == nil); time.Sleep(time.Millisecond) {
				began := time.Now()
				_, err = s.get(context.WithoutCancel(ctx), s.kind, key)
				waits = append(waits, time.Since(began).Seconds())
			}
			return err
		}
		if err := while(ctx, read, func(ctx context.Context) error {
			_, err := s.absorb(ctx, forceRelist, 10*time.Millisecond)
			return err
		}); err != nil {
			return err
		}
		s.record("peak", usage.PeakResident())
		s.record("slowest get", report.Percentile(waits, 100))
		return s.cue(checkRelist)
	})
}
