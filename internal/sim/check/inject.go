package check

import (
	"net/http"
	"time"

	"github.com/settle-k8s/settle/internal/sim/faults"
)

// injectFault sets up the fault of a write that is about to be sent. A crash comes with the answer.
func (r *Run) injectFault(l *life, req faults.Request, v *visit) {
	this := faults.Match{If: func(other faults.Request) bool { return other.Serial == req.Serial }}
	watches := faults.Match{Verb: "watch", Group: req.Group, Resource: req.Resource, If: func(other faults.Request) bool { return other.Host == req.Host }}
	refuse := func(fault faults.Fault, answer string) {
		l.faults.Once(this, fault)
		r.locked(func() { delete(r.traffic.pending, pendingKey{l.faults, req.Serial}) })
		r.noteFault("that write is refused with %s", answer)
	}
	forStage := func(fault faults.Fault) {
		rule := l.faults.Always(watches, fault)
		r.locked(func() { r.traffic.lifts = append(r.traffic.lifts, rule.Lift) })
	}
	switch v.fault {
	case Fail:
		refuse(faults.Fail(http.StatusInternalServerError), "500 Internal Server Error")
	case Conflict:
		refuse(faults.Conflict(), "409 Conflict")
	case Throttle:
		refuse(faults.Throttle(r.lag()), "429 Too Many Requests")
	case LoseReply:
		l.faults.Once(this, faults.LoseReply())
		r.noteFault("the reply to that write is lost")
	case DelayEvents:
		forStage(faults.DelayEvents(r.lag()))
		r.noteFault("from that write on, events about %s come %v late", req.Resource, r.lag().Round(time.Millisecond))
	case DuplicateEvents:
		forStage(faults.DuplicateEvents())
		r.noteFault("from that write on, events about %s come twice", req.Resource)
	case CutWatches:
		l.faults.CutWatches(faults.Match{})
		r.noteFault("every watch is cut")
	case ExpireWatches:
		r.loseEvents(l, watches)
		r.noteFault("events about %s are lost, until their watches expire", req.Resource)
	}
}

func (r *Run) injectStepFault(l *life, fault Fault) {
	switch fault {
	case Crash:
		r.noteFault("the controller crashes")
		r.crash(l, r.lag(), false)
	case ExpireWatches:
		r.loseEvents(l, faults.Match{Verb: "watch"})
		r.noteFault("all events are lost, until the watches expire")
	}
}

// loseEvents leaves the controllers to find out by listing what happens in the next moments.
func (r *Run) loseEvents(l *life, watches faults.Match) {
	held := l.faults.Always(watches, faults.HoldEvents())
	r.later(r.lag(), func() {
		l.faults.ExpireWatches(watches)
		held.Lift()
		r.locked(func() { r.world.activeAt = time.Now() })
	})
}
