package check

import (
	"fmt"
	"time"
)

const (
	// A request or a call that is repeated hotRepeats times within hotWindow is in a hot loop.
	hotRepeats = 1000
	hotWindow  = 10 * time.Second
	// Between two Settles the controllers may change one thing maxRewrites times,
	// and all things together maxChanges times, with more for each step.
	maxRewrites    = 100
	maxChanges     = 500
	changesPerStep = 20
)

// watchForHotLoop fails a run whose controller asks the same without pause.
func (r *Run) watchForHotLoop(what string) {
	if r.abandoned.Load() {
		r.cancel()
	}
	r.mu.Lock()
	t := &r.traffic
	if time.Since(t.recentSince) > hotWindow {
		t.recentSince = time.Now()
		clear(t.recent)
	}
	t.recent[what]++
	hot := t.recent[what] > hotRepeats+changesPerStep*t.steps
	r.mu.Unlock()
	if hot {
		r.failWith(newProblem(ruleUnsettled, what, "The controller is in a hot loop: it asked %q over %d times within %v.", what, hotRepeats, hotWindow))
	}
}

// watchForChurn fails a run whose controller makes changes without end.
func (r *Run) watchForChurn(v *visit) {
	r.mu.Lock()
	t := &r.traffic
	if v.changed {
		t.changes++
		t.rewrites[v.what]++
	}
	allowance := changesPerStep * t.steps
	endless := t.rewrites[v.what] > maxRewrites+allowance || t.changes > maxChanges+allowance
	changes, latest := t.changes, r.world.latest
	r.mu.Unlock()
	if endless {
		r.failWith(r.unsettled(fmt.Sprintf("It does not settle: the controller has made %d changes and goes on. The last was:", changes), latest))
	}
}
