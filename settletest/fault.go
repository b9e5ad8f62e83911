package settletest

import "github.com/settle-k8s/settle/internal/sim/check"

// A Fault is something that goes wrong at one of a controller's writes. The
// first three also strike at outside calls; see [Run.Call].
type Fault string

const (
	// Crash ends the controller when the write has been made, before it hears
	// the reply, and starts it afresh some seconds later. [Check] also has it be
	// down while the scenario takes its steps.
	Crash = Fault(check.Crash)
	// Fail refuses the write with a server error.
	Fail = Fault(check.Fail)
	// LoseReply makes the write, and breaks the connection in place of the reply.
	LoseReply = Fault(check.LoseReply)
	// Conflict refuses any write but a create, as if somebody else had written first.
	Conflict = Fault(check.Conflict)
	// Throttle refuses the write with 429 and a Retry-After.
	Throttle = Fault(check.Throttle)
	// DelayEvents makes the events about the written kind some seconds late,
	// until the run next settles, so that a cache of it is stale.
	DelayEvents = Fault(check.DelayEvents)
	// DuplicateEvents delivers the events about the written kind twice, until the run next settles.
	DuplicateEvents = Fault(check.DuplicateEvents)
	// CutWatches breaks every watch. The controller may resume them.
	CutWatches = Fault(check.CutWatches)
	// ExpireWatches loses some seconds of events about the written kind, and then
	// has the controller list it again. [Check] also loses the events of the
	// scenario's steps.
	ExpireWatches = Fault(check.ExpireWatches)
)
