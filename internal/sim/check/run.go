package check

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settle-k8s/settle/internal/sim/faults"
)

// A Run is one playing of a scenario, on clusters of its own.
type Run struct {
	checker *checker
	timing  timing
	trial   trial
	base    *baseline // what it is judged by; nil in a clean run

	progress  atomic.Uint64 // rises for as long as the run gets anywhere
	abandoned atomic.Bool   // set from outside the bubble

	// These are set by play.
	ctx        context.Context // ends at the first failure, or with the scenario
	cancel     context.CancelFunc
	home       *Cluster
	steps      *faults.Injector // that the scenario's own requests pass through
	background sync.WaitGroup

	// observing is held from taking in a change until the invariants have passed
	// it, so that they see one state. It is taken before mu.
	observing sync.Mutex

	// mu guards the rest, and is never held while waiting or in the user's code.
	mu             sync.Mutex
	failed         *Failure
	clusters       []*Cluster
	story          story
	processes      processes
	world          world
	traffic        traffic
	leases         leases
	script         script // of this stage
	stages         []stage
	failing        int // workloads that the scenario has made fail
	complete       bool
	excursion      excursion
	unenforced     []string // for the Report
	servedWebhooks bool     // known once the run has ended
}

func newRun(c *checker, tr trial, base *baseline) *Run {
	return &Run{checker: c, timing: c.timing, trial: tr, base: base, world: newWorld(), traffic: newTraffic()}
}

// play returns an error only if the cluster itself fails.
func (r *Run) play(ctx context.Context) (err error) {
	r.ctx, r.cancel = context.WithCancel(context.WithValue(ctx, callerKey{}, (*life)(nil)))
	defer r.cancel()
	r.steps = faults.New()
	r.excursion.arrived, r.excursion.resume = make(chan struct{}), make(chan struct{})
	if r.home, err = r.addCluster(""); err != nil {
		return fmt.Errorf("starting the cluster: %w", err)
	}
	defer func() {
		for _, c := range r.allClusters() {
			err = errors.Join(err, c.server.stop())
		}
	}()

	r.listenToScenario(r.steps)
	r.locked(func() { r.story.start, r.script.started = time.Now(), time.Now() })
	if !r.trial.isDownIn(0) {
		r.boot()
	}

	done := make(chan struct{})
	go func() {
		defer close(done)
		defer r.cancel()
		returned := false
		defer func() {
			if !returned {
				r.fail("The scenario stopped part-way. To fail a run, call Fatalf on it and not on the test.")
			}
		}()
		r.guard("The scenario", func() {
			r.checker.scenario(r.home)
			r.finish()
		})
		returned = true
	}()
	<-r.ctx.Done()
	r.shutDown()
	select {
	case <-done:
	case <-time.After(r.timing.stop): // it has failed, and ignores its context
	}
	r.background.Wait()
	return nil
}

// finish is the end of every scenario.
func (r *Run) finish() {
	r.observe()
	r.mu.Lock()
	settled := len(r.stages) > 0 && r.traffic.steps == 0 && r.world.settledAt.After(r.world.activeAt)
	r.mu.Unlock()
	if !settled || r.base != nil && r.stage() < len(r.base.states) {
		r.Settle()
	}
	r.requireInjections()
	r.locked(func() { r.complete = true })
	if r.trial.plain {
		return
	}
	if r.base != nil {
		if wrong := r.base.judge(r.record()); wrong.exists() {
			r.abort(wrong)
		}
	}
	r.passAgain()
}

// Context ends with the run. Outside calls that are made with it are the scenario's own.
func (r *Run) Context() context.Context { return r.ctx }

// Logger returns a logger that writes into the story of a replay, and otherwise nowhere.
func (r *Run) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(logWriter{r}, &slog.HandlerOptions{
		Level: r.checker.logLevel(),
		ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
			if len(groups) == 0 && a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	}))
}

// stopped unwinds the scenario, or an invariant, of a run that has failed.
type stopped struct{}

// Fatalf fails the run and does not return.
func (r *Run) Fatalf(format string, args ...any) { r.abort(worded(format, args...)) }

func (r *Run) abort(p problem) {
	r.failWith(p)
	panic(stopped{})
}

// proceed does not return if the run is over.
func (r *Run) proceed() {
	if r.ctx.Err() != nil || r.abandoned.Load() {
		panic(stopped{})
	}
}

// guard calls the user's code, and turns a panic in it into a failure.
func (r *Run) guard(who string, f func()) {
	defer func() {
		if p := recover(); p != nil && p != (stopped{}) {
			r.failWith(newProblem(rulePanic, strings.ToLower(who), "%s panicked: %v\n%s", who, p, debug.Stack()))
		}
	}()
	f()
}

// fail ends the run. Only the first failure counts.
func (r *Run) fail(format string, args ...any) { r.failWith(worded(format, args...)) }

func (r *Run) failWith(p problem) {
	r.blame(p)
	r.cancel()
}

// blame is failWith for a caller outside the run's bubble.
func (r *Run) blame(p problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failed == nil {
		secrets := &r.checker.secrets
		r.failed = &Failure{
			Name:    secrets.Text(p.name),
			Trial:   secrets.Text(r.trial.String()),
			ID:      r.trial.id(),
			Problem: shortenLines(secrets.Text(p.text)),
			Story:   secrets.Text(r.story.tell(r.checker.opts.Replay != "")),
		}
	}
}

func (r *Run) failure() *Failure {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failed
}

func (r *Run) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// sleep reports whether the run is still going after d.
func (r *Run) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-r.ctx.Done():
	}
	return r.ctx.Err() == nil
}

// later calls f after d, unless the run ends first.
func (r *Run) later(d time.Duration, f func()) {
	go func() {
		if r.sleep(d) {
			f()
		}
	}()
}
