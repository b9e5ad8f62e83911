//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"
)

const (
	changeEvery = 40 * time.Millisecond
	// respite follows each fault. It is short, so that the next may find a handover under way.
	respite = 5 * time.Second
	pause   = leaseDuration * 3 / 2
)

type fault struct {
	name   string
	strike func(context.Context, *rand.Rand) error
}

func (s *stage) faults() []fault {
	replace := func(signal syscall.Signal) func(context.Context, *rand.Rand) error {
		return func(_ context.Context, random *rand.Rand) error {
			i := 1 + random.IntN(replicas-1)
			if err := s.live[i].end(signal); err != nil && (signal != syscall.SIGKILL || s.live[i].cmd.ProcessState.Exited()) {
				return fmt.Errorf("a replica failed: %w", err)
			}
			return s.startReplica(i)
		}
	}
	return []fault{
		{"pauses", func(ctx context.Context, random *rand.Rand) error {
			p := s.live[random.IntN(replicas)].cmd.Process
			return errors.Join(p.Signal(syscall.SIGSTOP), sleep(ctx, pause), p.Signal(syscall.SIGCONT))
		}},
		{"kills", replace(syscall.SIGKILL)},
		{"API server restarts", func(ctx context.Context, _ *rand.Rand) error { return s.cluster.RestartAPIServer(ctx) }},
		{"clean restarts", replace(syscall.SIGTERM)},
	}
}

// play has faults strike in turn. The first round of them fills what is bounded, such as buffers,
// so growth is measured from the rest that follows it.
func (s *stage) play(ctx context.Context) (r result, err error) {
	r = result{plan: s.plan, faults: map[string]int{}}
	if _, err = s.rest(ctx); err != nil {
		return r, err
	}
	random, began := rand.New(rand.NewPCG(s.seed, 0)), time.Now()
	if r.before, err = s.unsettle(ctx, random, began, &r); err != nil {
		return r, err
	}
	if r.after, err = s.unsettle(ctx, random, began.Add(s.duration), &r); err != nil {
		return r, err
	}
	r.duration = time.Since(began).Round(time.Second)

	for _, p := range s.all {
		writes, _ := p.notes()
		r.writes = append(r.writes, writes...)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, names := range s.children {
		if r.children += len(names); len(names) > 1 {
			r.duplicated = append(r.duplicated, id.key)
		}
	}
	return r, nil
}

// unsettle changes objects while each fault strikes once, and then in turn until end. It returns after a rest.
func (s *stage) unsettle(ctx context.Context, random *rand.Rand, end time.Time, r *result) (footprint, error) {
	changing, stopChanging := context.WithCancel(ctx)
	defer stopChanging()
	changes, chooser := make(chan int, 1), rand.New(rand.NewPCG(random.Uint64(), 0))
	go func() { changes <- s.keepChanging(changing, chooser) }()
	for i, faults := 0, s.faults(); i < len(faults) || time.Now().Before(end); i++ {
		f := faults[i%len(faults)]
		if err := errors.Join(sleep(ctx, respite), f.strike(ctx, random)); err != nil {
			return footprint{}, fmt.Errorf("%s: %w", f.name, err)
		}
		r.faults[f.name]++
	}
	stopChanging()
	r.changes += <-changes
	return s.rest(ctx)
}

func (s *stage) keepChanging(ctx context.Context, random *rand.Rand) (changes int) {
	for sleep(ctx, changeEvery) == nil {
		if s.change(ctx, random.IntN(s.objects)) == nil { // it fails while the server is away
			changes++
		}
	}
	return changes
}
