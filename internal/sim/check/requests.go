package check

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/settle-k8s/settle/internal/sim/faults"
)

// isHousekeeping reports whether a resource is written all the time, and says nothing of a controller's work.
func isHousekeeping(group, resource string) bool {
	return resource == "events" && (group == "" || group == "events.k8s.io") || resource == "leases" && group == "coordination.k8s.io"
}

func isWork(req faults.Request) bool {
	return req.IsWrite() && !isHousekeeping(req.Group, req.Resource)
}

func (r *Run) describe(req faults.Request) string {
	where := inCluster(r.clusterAt(req.Host).name)
	if req.Resource == "" {
		return req.Verb + " " + req.Path + where
	}
	return strings.TrimSpace(req.Verb+" "+path.Join(req.Resource, req.Subresource)+" "+path.Join(req.Namespace, req.Name)) + where
}

func (r *Run) listenToControllers(l *life) {
	l.faults.Always(faults.Match{}, faults.OnArrival(func(req faults.Request) {
		if l.isOver() {
			return
		}
		r.watchForHotLoop(r.describe(req))
		r.locked(func() {
			l.startedIn = cmp.Or(l.startedIn, time.Since(l.startedAt))
			l.watches = l.watches || req.Verb == "watch"
			// A controller that asks for something new is still starting.
			if asks := req.Verb + " " + req.Resource + " " + req.Host; !l.asked[asks] && !isHousekeeping(req.Group, req.Resource) {
				l.asked[asks], r.world.activeAt = true, time.Now()
			}
		})
		if isWork(req) {
			r.locked(func() { r.traffic.writes++ })
			r.travel("to "+r.describe(req), 1)
			v := r.reach(atWrite, r.describe(req))
			r.holdForDetour(v)
			r.injectFault(l, req, r.begin(l.faults, req, byController, v))
		}
	}))
	l.faults.Always(faults.Match{}, faults.After(func(req faults.Request) {
		r.authorize(req)
		r.noteLease(req)
		if v := r.end(l.faults, req); v != nil {
			r.watchForChurn(v)
			if v.fault == Crash {
				r.noteFault("the controller crashes")
				r.crash(l, r.lag(), true)
			}
			r.travel("from "+v.what, v.nth)
		}
	}))
}

func (r *Run) listenToScenario(steps *faults.Injector) {
	steps.Always(faults.Match{If: isWork}, faults.OnArrival(func(req faults.Request) {
		r.travel("step "+r.describe(req), 1)
		var l *life
		r.locked(func() {
			if r.traffic.steps++; r.traffic.steps == 1 && len(r.processes.controllers) > 0 {
				l = r.processes.current
			}
			r.world.activeAt = time.Now()
		})
		if l != nil {
			r.injectStepFault(l, r.reach(atStep, "").fault)
		}
		r.progress.Add(1)
		r.begin(steps, req, byTest, &visit{point: point{sort: atStep, what: r.describe(req)}})
	}))
	steps.Always(faults.Match{If: isWork}, faults.After(func(req faults.Request) { r.end(steps, req) }))
}

// travel sleeps for the network latency of a write or its reply. With that, the
// seed and not the Go scheduler decides which of two workers comes first.
func (r *Run) travel(occasion string, n int) {
	if r.timing.latency > 0 {
		r.sleep(draw(r.trial.randomSeed(), r.timing.latency, occasion, n))
	}
}

func (r *Run) lag() time.Duration { return draw(r.trial.randomSeed(), r.timing.lag, "lag", 0) }

// begin puts a write in the story, where the change that it makes will join it.
func (r *Run) begin(via *faults.Injector, req faults.Request, by actor, v *visit) *visit {
	target := r.touch(req)
	r.mu.Lock()
	defer r.mu.Unlock()
	v.target, v.line = target, r.story.add(by, v.what)
	r.traffic.pending[pendingKey{via, req.Serial}] = v
	return v
}

// end takes in the server's answer to a request, and returns its visit if it is a write.
func (r *Run) end(via *faults.Injector, req faults.Request) *visit {
	if !isWork(req) {
		return nil
	}
	r.observe()
	r.mu.Lock()
	defer r.mu.Unlock()
	key := pendingKey{via, req.Serial}
	v := r.traffic.pending[key]
	delete(r.traffic.pending, key)
	switch {
	case v == nil:
	case req.Code >= http.StatusBadRequest:
		r.traffic.refused = r.traffic.refused || req.Code != http.StatusNotFound && req.Code != http.StatusConflict
		v.line.outcome = fmt.Sprintf("%d %s", req.Code, http.StatusText(req.Code))
	case !v.changed:
		v.line.outcome = "no change"
	}
	return v
}
