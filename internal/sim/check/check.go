// Package check plays a scenario many times, each with a fault or a variation,
// and judges every run by others. It is the mechanism behind settletest.Check and
// "settle check".
//
// Two clean runs come first, under different seeds and clocks. What they agree
// on is what every later run must arrive at, and what they do not is known to
// be random; see [baseline]. The first also lists the points at which something
// can go wrong, and each [trial] is a fault or two at those. A [detour] changes
// the scenario's steps instead, and so brings an oracle of its own.
package check

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/observe/redact"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

// Options say where and how a scenario is played. The zero value plays one
// seed on the simulator.
type Options struct {
	Cluster        devcluster.Options
	Real           bool
	Faults         []Fault     // nil: all
	Variations     []Variation // nil: all, unless Faults or Real is set
	Ignored        []Ignored
	Accepted       []string             // names of findings
	Quiet          time.Duration        // how long nothing must change; zero: a default for the kind of cluster
	ServiceAccount types.NamespacedName // zero: the administrator
	Seeds          int
	Replay         string        // the ID of the only trial to play
	Stall          time.Duration // of real time without progress, after which a run is given up; zero: a default

	// These are for a [Program].
	Parallel int
	Progress func(played, planned int) // called one at a time
}

func (o Options) varies(v Variation) bool {
	if o.Variations == nil {
		return o.Faults == nil && !o.Real
	}
	return slices.Contains(o.Variations, v)
}

// A Report says what was played.
type Report struct {
	Runs        int
	Findings    Findings // the accepted ones too
	Incomplete  bool     // the search ended early
	Unreached   int      // trials whose run took another path and never came to their point
	Unconfirmed []string // IDs of trials that failed, but not when they were played again
	Unvaried    bool     // the clean runs depend on the clock, so the steps were not varied
	Leaky       int      // runs that left goroutines behind
	Story       string   // of the replayed trial
	Unenforced  []string // admission configuration that the simulator only stored, in the first run
	Role        Role     // what the controllers asked of the server, in all runs
}

// A checker is what the runs of one scenario share.
type checker struct {
	ctx      context.Context
	t        *testing.T // nil for a program
	scenario func(*Cluster)
	opts     Options
	timing   timing
	catalog  catalog
	crds     simulator.CRDCache
	secrets  redact.Values // of all runs, since a failure quotes two

	mu              sync.Mutex
	report          Report
	played, planned int
}

func newChecker(ctx context.Context, t *testing.T, scenario func(*Cluster), opts Options) *checker {
	return &checker{
		ctx: ctx, t: t, scenario: scenario, opts: opts, timing: timingFor(opts, t == nil),
		report: Report{Role: Role{}}, catalog: catalog{resources: map[string][]resource{}},
	}
}

func (c *checker) isProgram() bool { return c.t == nil }

func (c *checker) hasFakeClock() bool { return !c.isProgram() && !c.opts.Real }

// Play plays scenario once, with only the faults that it injects itself.
func Play(t *testing.T, scenario func(*Cluster), opts Options) (Report, error) {
	switch {
	case opts.Faults != nil:
		return Report{}, errors.New("the option Faults is for Check; in the scenario of a Play, call Inject")
	case opts.Variations != nil || opts.Accepted != nil:
		return Report{}, errors.New("the options Variations and Accept are for Check")
	}
	c := newChecker(t.Context(), t, scenario, opts)
	r, err := c.play(trial{seed: 1, plain: true}, nil)
	if failure := r.failure(); failure != nil {
		return c.report, failure
	}
	return c.report, err
}

// Check plays scenario with each fault and variation. If it finds anything that
// is not accepted, the error is [Findings].
func Check(t *testing.T, scenario func(*Cluster), opts Options) (Report, error) {
	return newChecker(t.Context(), t, scenario, opts).check()
}

// Program is Check for controllers that are other processes. Its runs are on the
// simulator, by the real clock, and several at a time.
func Program(ctx context.Context, scenario func(*Cluster), opts Options) (Report, error) {
	return newChecker(ctx, nil, scenario, opts).check()
}

func (c *checker) check() (Report, error) {
	first, last := uint64(1), uint64(max(c.opts.Seeds, 1))
	if c.opts.Replay != "" {
		text, _, _ := strings.Cut(c.opts.Replay, "/")
		seed, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return c.report, fmt.Errorf("cannot replay %q, which does not start with a seed; copy the flag from a failure", c.opts.Replay)
		}
		first, last = seed, seed
	}
	var err error
	for seed := first; seed <= last && err == nil && !c.report.Incomplete; seed++ {
		err = (&search{checker: c, seed: seed}).run()
	}
	c.report.Findings.sort()
	if open := c.report.Findings.Open(); err == nil && len(open) > 0 {
		err = open
	}
	return c.report, err
}

// play makes one run. Its error is not the run's failure, but a reason to make no more.
func (c *checker) play(tr trial, base *baseline) (*Run, error) {
	r := newRun(c, tr, base)
	failedBefore := !c.isProgram() && c.t.Failed()
	var err error
	if c.hasFakeClock() {
		err = c.playInBubble(r)
	} else {
		err = r.play(c.ctx)
	}
	testFailed := !c.isProgram() && !failedBefore && c.t.Failed()
	if testFailed {
		r.blame(problem{"test failed", "The test failed during this run."})
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.report.Runs++
	c.report.Incomplete = c.report.Incomplete || testFailed || r.abandoned.Load()
	switch {
	case c.ctx.Err() != nil:
		return r, context.Cause(c.ctx)
	case r.failure() != nil:
		return r, nil
	case err != nil:
		return r, err
	case !tr.plain && !r.startedAny():
		return r, errors.New("the scenario starts no controller; call Start in it")
	}
	c.report.Role.merge(r.role())
	if c.report.Runs == 1 {
		r.locked(func() { c.report.Unenforced = r.unenforced })
	}
	return r, nil
}

// logLevel is the least that a run reads of a controller's log.
func (c *checker) logLevel() slog.Level {
	if c.opts.Replay != "" {
		return slog.LevelInfo
	}
	return slog.LevelError
}
