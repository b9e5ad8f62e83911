package check

import (
	"slices"
	"time"
)

// furtherPasses is how often a restart trial restarts. More than once, since an
// order that comes from a map is often the same twice.
const furtherPasses = 4

// Settle waits until nothing has changed for a while, and judges the state by the clean run's.
func (r *Run) Settle() {
	r.proceed()
	stage := len(r.record().states)
	var problem string
	r.locked(func() { r.world.activeAt = time.Now() }) // the scenario may have done what no run can see
	r.awaitQuiet(r.timing.brief)
	// Only a run that is not yet where it should be needs the long wait.
	if r.base == nil || r.base.compare(stage, r.state()) != "" {
		r.awaitQuiet(r.timing.quiet)
	}
	state := r.state()
	if r.base != nil {
		problem = r.base.compare(stage, state)
	}
	r.note(byTest, "Settle %d returns", stage+1)
	if problem != "" {
		r.Fatalf("It settles in another state than without the fault.\n%s", problem)
	}

	if r.reach(atSettle, "").fault == restart {
		for range furtherPasses {
			r.passAgain()
		}
	}
	r.locked(func() {
		r.states = append(r.states, state)
		r.world.settledAt = time.Now()
	})
	r.nextStage()
}

// awaitQuiet returns when the controllers are up and nothing has changed for d.
func (r *Run) awaitQuiet(d time.Duration) {
	deadline := time.Now().Add(r.timing.limit)
	for {
		r.progress.Add(1)
		r.observe()
		r.proceed()
		r.mu.Lock()
		wait := d - min(time.Since(r.world.activeAt), time.Since(r.leases.freeAt))
		if r.processes.current == nil {
			wait = d
		}
		latest := r.world.latest
		r.mu.Unlock()
		switch {
		case wait <= 0:
			return
		case time.Now().After(deadline):
			r.Fatalf("It has not settled after %v. The last change was:\n%s\n%s", r.timing.limit, latest, ignoreHint)
		}
		r.sleep(wait)
	}
}

const ignoreHint = "If a field is meant to change for ever, name it in settletest.Ignore."

// passAgain fails the run if a pass over every object changes anything. A
// restart is the one way to make any controller take such a pass.
func (r *Run) passAgain() {
	r.locked(func() { r.world.frozen = true })
	r.Restart()
	r.awaitQuiet(r.timing.brief)
	r.locked(func() { r.world.frozen = false })
}

// A record is what is kept of a run.
type record struct {
	states  []state
	visits  []*visit
	history []fact
}

func (r *Run) record() record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return record{slices.Clone(r.states), slices.Clone(r.traffic.visits), slices.Clone(r.world.history)}
}
