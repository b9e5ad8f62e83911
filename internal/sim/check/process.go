package check

import (
	"context"
	"slices"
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
	ctx      context.Context
	cancel   context.CancelFunc
	faults   *faults.Injector
	returned []chan struct{} // one for each controller; guarded by Run.mu while it is current
	asked    map[string]bool // the verbs and resources of its requests; guarded by Run.mu
}

// callerKey holds, in a context, the *life that it belongs to, which is nil for the scenario.
type callerKey struct{}

// A launcher runs a controller whose requests pass through an injector.
type launcher func(context.Context, *faults.Injector) error

func (r *Run) start(c launcher) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.processes.controllers = append(r.processes.controllers, c)
	if l := r.processes.current; l != nil {
		r.launchLocked(l, c)
	}
}

// Restart stops the controllers in good order, and starts them afresh.
func (r *Run) Restart() {
	r.proceed()
	r.note(byTest, "restart the controller")
	if l := r.takeDown(); l != nil {
		r.await(l)
		r.boot()
	}
	r.proceed()
}

// crash ends l at once, and starts the controllers again after downtime.
func (r *Run) crash(l *life, downtime time.Duration) {
	r.mu.Lock()
	current := r.processes.current == l
	if current {
		r.processes.current = nil
	}
	r.mu.Unlock()
	if !current {
		return
	}
	l.faults.Sever()
	l.cancel()
	go func() {
		r.await(l)
		if r.sleep(downtime) {
			r.note(byController, "starts again")
			r.boot()
		}
	}()
}

func (r *Run) shutDown() {
	if l := r.takeDown(); l != nil {
		l.faults.Sever()
		r.await(l)
	}
}

func (r *Run) takeDown() *life {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.processes.current
	r.processes.current = nil
	return l
}

// await ends l, and waits for its controllers to return.
func (r *Run) await(l *life) {
	l.cancel()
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

func (r *Run) boot() {
	l := &life{faults: faults.New(), asked: map[string]bool{}}
	l.ctx, l.cancel = context.WithCancel(context.WithValue(r.ctx, callerKey{}, l))
	r.listenToControllers(l)
	r.allowForTakeover()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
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
	r.world.activeAt = time.Now()
	go func() {
		defer close(returned)
		var err error
		r.guard("The controller", func() { err = c(l.ctx, l.faults) })
		if l.ctx.Err() == nil {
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
	r.crash(l, r.timing.lag)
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
