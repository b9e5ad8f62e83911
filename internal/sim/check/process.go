package check

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/sim/faults"
)

// maxExits is how often controllers may give up after a fault and be started again, as a kubelet would.
const maxExits = 3

// A Controller runs until ctx ends.
type Controller func(ctx context.Context, cfg *rest.Config) error

// processes are the controllers under test. They live and die together.
type processes struct {
	controllers []launcher
	current     *life // nil while they are down
	past        []*faults.Injector
	exits       int
}

// A life lasts from one start of the controllers until they stop or crash.
type life struct {
	ctx       context.Context
	cancel    context.CancelCauseFunc
	over      atomic.Bool   // its writes and calls have no effect
	lateCalls atomic.Int64  // since then
	startedAt time.Time     // of its latest controller; guarded by Run.mu
	startedIn time.Duration // until its first request; guarded by Run.mu
	watches   bool          // it has opened one; guarded by Run.mu
	faults    *faults.Injector
	returned  []chan struct{} // one for each controller; guarded by Run.mu while it is current
	asked     map[string]bool // the verbs and resources of its requests; guarded by Run.mu
}

// callerKey holds, in a context, the *life that it belongs to, which is nil for the scenario.
type callerKey struct{}

// A launcher runs a controller whose requests pass through an injector.
type launcher func(context.Context, *faults.Injector) error

func (r *Run) start(c launcher) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.script.opaque = r.script.opaque || len(r.stages) > 0
	r.processes.controllers = append(r.processes.controllers, c)
	if l := r.processes.current; l != nil {
		r.launchLocked(l, c)
	}
}

// Restart stops the controllers in good order, and starts them afresh.
func (r *Run) Restart() {
	r.markOpaque()
	r.restart()
}

func (r *Run) restart(rules ...func(*faults.Injector)) {
	r.proceed()
	r.note(byTest, "restart the controller")
	if r.stopControllers() {
		r.boot(rules...)
	}
	r.proceed()
}

// stopControllers reports whether they were running.
func (r *Run) stopControllers() bool {
	l := r.takeDown()
	if l != nil {
		r.letStart(l)
		l.cancel(context.Canceled)
		r.await(l)
	}
	return l != nil
}

// ErrKilled is the cause with which a controller's context ends if it is not to shut down in good order.
var ErrKilled = errors.New("the controller is killed")

// crash ends l, and starts the controllers again after downtime. atWork says that l has got beyond starting.
func (r *Run) crash(l *life, downtime time.Duration, atWork bool) {
	r.mu.Lock()
	current := r.processes.current == l
	if current {
		r.processes.current = nil
	}
	atWork = atWork && l.watches || time.Since(l.startedAt) >= r.timing.startup
	r.mu.Unlock()
	if !current {
		return
	}
	if l.cutOffWrites(); atWork {
		l.kill()
	}
	r.background.Go(func() {
		if !atWork {
			r.letStart(l)
			l.kill()
		}
		r.await(l)
		if r.sleep(downtime) {
			r.note(byController, "starts again")
			r.boot()
		}
	})
}

func (r *Run) shutDown() {
	if l := r.takeDown(); l != nil {
		l.cutOffWrites()
		r.letStart(l)
		l.kill()
		r.await(l)
	}
}

// letStart waits until l has had time to fill its caches. A controller-runtime manager
// whose context ends before that spins until they are full, which stops a fake clock for good.
func (r *Run) letStart(l *life) {
	var startedAt time.Time
	r.locked(func() { startedAt = l.startedAt })
	time.Sleep(time.Until(startedAt.Add(r.timing.startup)))
}

func (l *life) cutOffWrites() {
	l.faults.Always(faults.Match{Verb: faults.Write}, faults.Refuse())
	l.over.Store(true)
}

// isOver slows down a hot loop in a life that is only left to start, so that time passes.
// Other callers must not wait here: clients hold a mutex while they read.
func (l *life) isOver() bool {
	if l.over.Load() && l.ctx.Err() == nil && l.lateCalls.Add(1) > hotRepeats {
		time.Sleep(10 * time.Millisecond)
	}
	return l.over.Load() || l.faults.Severed()
}

func (l *life) kill() {
	l.faults.Sever()
	l.cancel(ErrKilled)
}

func (r *Run) takeDown() *life {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.processes.current
	r.processes.current = nil
	return l
}

// await waits for the controllers of an ended life to return.
func (r *Run) await(l *life) {
	defer l.faults.Sever()
	deadline := time.After(r.timing.stop)
	for _, returned := range l.returned {
		select {
		case <-returned:
		case <-deadline:
			r.fail("The controller still runs %v after its context ended.", r.timing.stop)
			return
		}
	}
}

func (r *Run) boot(rules ...func(*faults.Injector)) {
	l := &life{faults: faults.New(), asked: map[string]bool{}}
	l.ctx, l.cancel = context.WithCancelCause(context.WithValue(context.WithoutCancel(r.ctx), callerKey{}, l))
	r.listenToControllers(l)
	for _, add := range rules {
		add(l.faults)
	}
	r.allowForTakeover()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		l.cancel(ErrKilled)
		return
	}
	r.processes.current = l
	r.processes.past = append(r.processes.past, l.faults)
	r.world.activeAt = time.Now()
	for _, c := range r.processes.controllers {
		r.launchLocked(l, c)
	}
}

func (r *Run) launchLocked(l *life, c launcher) {
	returned := make(chan struct{})
	l.returned = append(l.returned, returned)
	r.world.activeAt, l.startedAt = time.Now(), time.Now()
	go func() {
		defer close(returned)
		var err error
		r.guard("The controller", func() { err = c(l.ctx, l.faults) })
		if l.ctx.Err() == nil && !l.over.Load() && r.ctx.Err() == nil {
			r.exited(l, err)
		}
	}()
}

// exited deals with a controller that returned of its own accord.
func (r *Run) exited(l *life, err error) {
	r.mu.Lock()
	r.processes.exits++
	excused := err != nil && r.traffic.injected && r.processes.exits <= maxExits
	r.mu.Unlock()
	if !excused {
		r.fail("The controller returned before its context ended, with the error: %v", err)
		return
	}
	r.note(byController, "exits: %v", err)
	r.crash(l, r.timing.lag, true)
}

func (r *Run) startedAny() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.processes.controllers) > 0
}

// requests returns all that the controllers have sent.
func (r *Run) requests() (all []faults.Request) {
	r.mu.Lock()
	past := slices.Clone(r.processes.past)
	r.mu.Unlock()
	for _, injector := range past {
		all = append(all, injector.Requests(faults.Match{})...)
	}
	return all
}
