package check

import (
	"context"
	"errors"
)

var (
	errDead     = errors.New("the calling controller has crashed (injected fault)")
	errRefused  = errors.New("the outside system is unavailable (injected fault)")
	errNoAnswer = errors.New("the connection was reset before the reply came (injected fault)")
)

// Call makes do a point at which faults strike.
func (r *Run) Call(ctx context.Context, name string, do func() error) error {
	l, known := ctx.Value(callerKey{}).(*life)
	if known && l == nil {
		r.markOpaque()
		return do()
	}
	if !known {
		r.locked(func() { l = r.processes.current })
	}
	r.watchForHotLoop(name)
	r.travel("to "+name, 1)
	if l == nil || l.isOver() {
		return errDead
	}
	v := r.reach(atCall, name)
	r.holdForDetour(v)
	r.locked(func() { v.line = r.story.add(byController, "call "+name) })
	if v.fault == Fail {
		r.noteFault("that call fails, with no effect")
		return errRefused
	}
	err := do()
	if err != nil {
		r.locked(func() { v.line.outcome = err.Error() })
	}
	r.observeOutside(v)
	r.watchForChurn(v)
	switch v.fault {
	case LoseReply:
		r.noteFault("the reply to that call is lost")
		return errNoAnswer
	case Crash:
		r.noteFault("the controller crashes")
		r.crash(l, r.lag(), true)
		return errDead
	}
	return err
}
