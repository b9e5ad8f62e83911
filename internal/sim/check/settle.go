package check

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// furtherPasses is how often a restart trial restarts. More than once, since an
// order that comes from a map is often the same twice.
const furtherPasses = 4

// slowness stretches the quiet of a program to this many times what it took to start.
// On a busy machine it is slow at everything, and would be taken for settled.
const slowness = 4

// Settle waits until nothing has changed for a while, and judges the state by the clean run's.
func (r *Run) Settle() {
	r.proceed()
	r.endSteps()
	if d := r.trial.detour; d != nil && d.stage == r.stage() {
		r.takeDetour(d)
	}
	r.settle()
	if r.trial.isDownIn(r.stage()) {
		r.stopControllers()
	}
}

// stage returns how many times the run has settled.
func (r *Run) stage() (n int) {
	r.locked(func() { n = len(r.stages) })
	return n
}

func (r *Run) settle() snapshot {
	n := r.stage()
	var wrong problem
	var done func(snapshot) bool
	if r.base != nil {
		done = func(s snapshot) bool {
			wrong = r.base.compare(n, s, r.record().stages)
			return !wrong.exists()
		}
		if r.checker.hasFakeClock() && (r.trial.inStep || r.base.followsClock) && n < len(r.base.states) {
			r.awaitQuiet(r.timing.brief)
			r.sleep(r.base.states[n].elapsed - r.timing.brief - time.Since(r.story.start))
		}
	}
	settled := r.awaitState(done)
	r.note(byTest, "Settle %d returns", n+1)
	if wrong.exists() {
		r.abort(wrong.after("It settles in another state than without the fault."))
	}

	if r.reach(atSettle, "").fault == restart {
		for range furtherPasses {
			r.passAgain()
		}
	}
	r.nextStage(settled)
	return settled
}

// awaitState waits for quiet, and returns what it finds. Only a run that is not
// yet done, if that is known, needs the long wait.
func (r *Run) awaitState(done func(snapshot) bool) (s snapshot) {
	r.locked(func() { r.world.activeAt = time.Now() }) // the scenario may have done what no run can see
	if done == nil {
		r.awaitQuiet(r.timing.quiet)
		return r.snapshot()
	}
	for _, quiet := range []time.Duration{r.timing.brief, r.timing.quiet, r.timing.patience} {
		r.awaitQuiet(quiet)
		if s = r.snapshot(); done(s) {
			break
		}
	}
	return s
}

// awaitQuiet returns when the controllers are up and nothing has changed for d.
func (r *Run) awaitQuiet(d time.Duration) {
	deadline := time.Now().Add(r.timing.limit + d)
	for {
		r.progress.Add(1)
		r.observe()
		r.proceed()
		r.mu.Lock()
		wait := d - min(time.Since(r.world.activeAt), time.Since(r.leases.freeAt))
		l := r.processes.current
		silent := l != nil && r.checker.isProgram() && len(l.asked) == 0
		if l == nil || silent {
			wait = min(d, r.timing.brief)
		} else if r.checker.isProgram() && d >= r.timing.quiet {
			wait += max(0, slowness*l.startedIn-d)
		}
		latest := r.world.latest
		r.mu.Unlock()
		switch {
		case wait <= 0:
			return
		case time.Now().After(deadline) && silent:
			r.Fatalf("The program has sent no request in %v. It must find its cluster through $KUBECONFIG.", r.timing.limit)
		case time.Now().After(deadline):
			r.abort(r.unsettled(fmt.Sprintf("It has not settled after %v. The last change was:", r.timing.limit), latest))
		}
		r.sleep(wait)
	}
}

func (r *Run) unsettled(intro string, latest change) problem {
	return newProblem(ruleUnsettled, latest.where, "%s\n%s%s", intro, latest.detail, r.checker.ignoreHint(latest.facts))
}

// ignoreHint suggests ignoring facts only if all are of the sort that a heartbeat or a
// count is: a time or a number, in status or in an annotation. Anything else is a bug to fix.
func (c *checker) ignoreHint(facts []fact) string {
	var paths []string
	for _, f := range facts {
		isReport := strings.HasPrefix(f.path, "status.") || strings.HasPrefix(f.path, "metadata.annotations.")
		isCount := strings.Trim(f.value, "0123456789.hms") == "" || timestamp.MatchString(f.value)
		if !isReport || !isCount || f.kind() != facts[0].kind() || strings.HasPrefix(f.path, "status.conditions") {
			return ""
		}
		paths = append(paths, f.field())
	}
	if len(paths) == 0 {
		return ""
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	if c.isProgram() {
		return fmt.Sprintf("\nIf that is meant, add --ignore %s:%s", facts[0].kind(), strings.Join(paths, ","))
	}
	return fmt.Sprintf("\nIf that is meant, add the option settletest.Ignore(%q, \"%s\").", facts[0].kind(), strings.Join(paths, `", "`))
}

// passAgain fails the run if a pass over every object changes anything. A
// restart is the one way to make any controller take such a pass.
func (r *Run) passAgain() {
	r.locked(func() { r.world.frozen = true })
	if r.trial.idle {
		r.sleep(r.timing.brief)
	} else {
		r.restart()
	}
	r.awaitQuiet(r.timing.brief)
	r.locked(func() { r.world.frozen = false })
}
