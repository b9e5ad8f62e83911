package check

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// A search is the runs of one seed.
type search struct {
	*checker
	seed     uint64
	clean    record
	base     *baseline
	replayed bool
	pairs    []trial // that the runs with one fault have shown to be possible; guarded by mu
}

func (s *search) run() error {
	if err := s.playClean(); err != nil || s.base == nil || s.replayed {
		return err
	}
	points := s.base.points(s.clean)
	if err := s.tryAll(slices.Concat(trials(s.seed, points, s.opts.Faults), s.detours())); err != nil {
		return err
	}
	if err := s.tryAll(s.choosePairs()); err != nil {
		return err
	}
	if s.opts.Replay != "" && !s.replayed {
		return fmt.Errorf("this scenario has no run %q; select its test with -run, or drop the flag if the controller now writes differently", s.opts.Replay)
	}
	return nil
}

// playClean makes the baseline, unless a run without faults fails.
func (s *search) playClean() error {
	var runs []*Run
	var records []record
	next := func(clock clock) (ok bool, err error) {
		r, err := s.playFairly(trial{seed: s.seed, clock: clock}, nil)
		runs, records = append(runs, r), append(records, r.record())
		return err == nil && s.passes(r), err
	}
	for _, clock := range []clock{firstClock, otherPhase} {
		if ok, err := next(clock); !ok {
			return err
		}
		if s.isProgram() && runs[0].Writes() == 0 {
			return errors.New("the program wrote nothing to the cluster, so there is nothing to check; give it steps that it acts on, or more time to settle")
		}
	}
	base := newBaseline(records[0], records[1])
	if base.judge(records[1]).exists() {
		// What is done on a schedule differs with the time of day, and is no fault.
		if ok, err := next(samePhase); !ok {
			return err
		}
		base = newBaseline(records[0], records[1:]...)
		if p := base.judge(records[2]); p.exists() {
			p.text += s.ignoreHint(base.differing(records[2]))
			if runs[2].blame(p.after("Two runs without faults differ.")); !s.passes(runs[2]) {
				return nil
			}
		}
		base.followsClock, s.report.Unvaried = true, true
	}
	s.clean, s.base = records[0], base
	if s.replayed = s.opts.Replay == runs[0].trial.id(); s.replayed {
		s.report.Story = runs[0].tell()
	}
	return nil
}

// passes reports whether the search can go on from a clean run.
func (s *search) passes(r *Run) bool {
	failure := r.failure()
	if failure == nil {
		return true
	}
	s.found(failure, s.planned)
	f := s.report.Findings.Named(failure.Name)
	f.Blocks = !r.record().complete
	f.Accepted = f.Accepted && !f.Blocks
	s.report.Incomplete = s.report.Incomplete || !f.Accepted
	return f.Accepted
}

func (s *search) tryAll(all []trial) error {
	if replay := s.opts.Replay; replay != "" {
		all = slices.DeleteFunc(all, func(tr trial) bool { return tr.id() != replay && !strings.HasPrefix(replay, tr.id()+pairSign) })
	}
	first := s.planned + 1
	s.planned += len(all)
	group, failed := errgroup.WithContext(s.ctx)
	group.SetLimit(max(s.opts.Parallel, 1))
	for i, tr := range all {
		try := func() error {
			if failed.Err() != nil || s.hasEnded() {
				return s.ctx.Err()
			}
			defer s.advance()
			return s.try(tr, first+i)
		}
		if s.isProgram() {
			group.Go(try)
		} else if err := try(); err != nil { // on the test's own goroutine
			return err
		}
	}
	return group.Wait()
}

func (s *search) hasEnded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.report.Incomplete
}

func (s *search) advance() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.played++; s.opts.Progress != nil {
		s.opts.Progress(s.played, s.planned)
	}
}

func (s *search) try(tr trial, order int) error {
	r, failure, err := s.judged(tr)
	if err != nil {
		return err
	}
	s.mu.Lock()
	known := failure != nil && s.report.Findings.Named(failure.Name) != nil
	if failure == nil && tr.detour == nil {
		s.pairs = append(s.pairs, s.pairsAfter(tr, r.record())...)
		if !r.wasInjected() {
			s.report.Unreached++
		}
	}
	if tr.id() == s.opts.Replay {
		s.replayed, s.report.Story = true, r.tell()
	}
	s.mu.Unlock()
	if failure == nil {
		return nil
	}

	// A difference may be the clock's doing, and on the real clock so may anything.
	if !known && (s.isProgram() || tr.detour != nil || s.hasFakeClock() && failure.breaks(ruleDiffers)) && !s.hasEnded() {
		if tr.inStep = true; tr.detour != nil {
			tr.clock = shifted
		}
		_, again, err := s.judged(tr)
		if err != nil {
			return err
		}
		if again == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.report.Unconfirmed = append(s.report.Unconfirmed, tr.id())
			return nil
		}
	}
	s.found(failure, order)
	return nil
}

// judged plays a trial, and returns its failure if there is a sound reason to blame the controller.
func (s *search) judged(tr trial) (*Run, *Failure, error) {
	r, err := s.playFairly(tr, s.base)
	if err != nil || tr.detour == nil || r.abandoned.Load() {
		return r, r.failure(), err
	}
	return r, tr.detour.verdict(r), nil
}

// playFairly does not blame a restart for a change that was due at that time anyway.
func (s *search) playFairly(tr trial, base *baseline) (*Run, error) {
	r, err := s.play(tr, base)
	if failure := r.failure(); err == nil && failure != nil && failure.breaks(ruleUnstable) && s.hasFakeClock() {
		tr.idle = true
		var control *Run
		if control, err = s.play(tr, base); control.failure() != nil && control.failure().Name == failure.Name {
			r.locked(func() { r.failed = nil })
		}
	}
	return r, err
}

// sample returns at most n of the trials, as the seed chooses. A replay needs them all.
func (s *search) sample(all []trial, n int) []trial {
	if len(all) <= n || s.opts.Replay != "" {
		return all
	}
	lots := make(map[string]uint64, len(all))
	for _, tr := range all {
		lots[tr.id()] = uint64(draw(s.seed, 1<<50, tr.id(), 0))
	}
	last := slices.SortedFunc(slices.Values(all), func(a, b trial) int { return cmp.Compare(lots[a.id()], lots[b.id()]) })[n]
	return slices.DeleteFunc(all, func(tr trial) bool { return lots[tr.id()] >= lots[last.id()] })
}
