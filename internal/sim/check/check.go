// Package check plays a scenario many times, each with one fault, and judges
// every run by those without. It is the mechanism behind settletest.Check.
//
// Two clean runs come first, under different seeds and clocks. What they agree
// on is what every later run must arrive at, and what they do not is known to
// be random; see [baseline]. The first also lists the points at which something
// can go wrong, and each [trial] is one fault at one of them.
package check

import (
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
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
	Faults         []Fault // nil: all
	Ignored        []Ignored
	Quiet          time.Duration        // how long nothing must change; zero: a default for the kind of cluster
	ServiceAccount types.NamespacedName // zero: the administrator
	Seeds          int
	Replay         string        // the ID of the only trial to play
	Stall          time.Duration // of real time without progress, after which a run is given up; zero: a default
}

// A Report says what was played.
type Report struct {
	Runs       int
	Unreached  int      // trials whose run took another path and never came to their point
	Leaky      int      // runs that left goroutines behind
	Story      string   // of the replayed trial
	Unenforced []string // admission configuration that the simulator only stored, in the first run
	Role       Role     // what the controllers asked of the server, in all runs
}

// A Failure is a run that went wrong.
type Failure struct {
	Trial   string // in words
	ID      string // for Options.Replay
	Problem string
	Story   string
}

func (f *Failure) Error() string {
	text := f.Trial + ":\n" + strings.TrimRight(f.Problem, "\n") + "\n"
	if f.Story != "" {
		text += "\nWhat happened:\n" + f.Story
	}
	return text
}

// A checker is what the runs of one scenario share.
type checker struct {
	t        *testing.T
	scenario func(*Cluster)
	opts     Options
	timing   timing
	catalog  catalog
	crds     simulator.CRDCache
	secrets  redact.Values // of all runs, since a failure quotes two
	report   Report
}

func newChecker(t *testing.T, scenario func(*Cluster), opts Options) *checker {
	return &checker{t: t, scenario: scenario, opts: opts, timing: timingFor(opts), report: Report{Role: Role{}}, catalog: catalog{resources: map[string][]resource{}}}
}

// Play plays scenario once, with only the faults that it injects itself.
func Play(t *testing.T, scenario func(*Cluster), opts Options) (Report, error) {
	if opts.Faults != nil {
		return Report{}, errors.New("the option Faults is for Check; in the scenario of a Play, call Inject")
	}
	c := newChecker(t, scenario, opts)
	_, err := c.play(trial{seed: 1, plain: true}, nil)
	return c.report, err
}

// Check plays scenario with each fault at each point, and stops at the first [*Failure].
func Check(t *testing.T, scenario func(*Cluster), opts Options) (Report, error) {
	c := newChecker(t, scenario, opts)
	first, last := uint64(1), uint64(max(opts.Seeds, 1))
	if opts.Replay != "" {
		text, _, _ := strings.Cut(opts.Replay, "/")
		seed, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return c.report, fmt.Errorf("cannot replay %q, which does not start with a seed; copy the flag from a failure", opts.Replay)
		}
		first, last = seed, seed
	}
	for seed := first; seed <= last; seed++ {
		if err := c.checkSeed(seed); err != nil {
			return c.report, err
		}
	}
	return c.report, nil
}

func (c *checker) checkSeed(seed uint64) error {
	clean, err := c.play(trial{seed: seed}, nil)
	if err != nil {
		return err
	}
	twin, err := c.play(trial{seed: seed, twin: true}, nil)
	if err != nil {
		return err
	}
	base := newBaseline(clean.record(), twin.record())
	if problem := base.judge(twin.record()); problem != "" {
		return twin.blame("Two runs without faults differ. If that is meant, name the field in settletest.Ignore.\n" + problem)
	}
	if c.opts.Replay == clean.trial.id() {
		c.report.Story = clean.tell()
		return nil
	}
	for _, tr := range trials(seed, base.points(clean.record()), c.opts.Faults) {
		if c.opts.Replay != "" && c.opts.Replay != tr.id() {
			continue
		}
		r, err := c.play(tr, base)
		if err != nil {
			return err
		}
		if !r.wasInjected() {
			c.report.Unreached++
		}
		if c.opts.Replay != "" {
			c.report.Story = r.tell()
			return nil
		}
	}
	if c.opts.Replay != "" {
		return fmt.Errorf("this scenario has no run %q; select its test with -run, or drop the flag if the controller now writes differently", c.opts.Replay)
	}
	return nil
}

// play makes one run.
func (c *checker) play(tr trial, base *baseline) (*Run, error) {
	c.report.Runs++
	r := newRun(c, tr, base)
	failedBefore := c.t.Failed()
	var err error
	if c.opts.Real {
		err = r.play(c.t.Context())
	} else {
		err = c.playInBubble(r)
	}
	if c.t.Failed() && !failedBefore {
		_ = r.blame("The test failed during this run.")
	}
	if failure := r.failure(); failure != nil {
		return r, failure
	}
	if err != nil {
		return r, err
	}
	if !tr.plain && !r.startedAny() {
		return r, errors.New("the scenario starts no controller; call Start in it")
	}
	c.report.Role.merge(r.role())
	if c.report.Runs == 1 {
		r.locked(func() { c.report.Unenforced = r.unenforced })
	}
	return r, nil
}

// logLevel is the least that goes from a controller's log into a story.
func (c *checker) logLevel() slog.Level {
	if c.opts.Replay != "" {
		return slog.LevelInfo
	}
	return slog.LevelError + 1
}
