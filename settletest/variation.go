package settletest

import "github.com/settle-k8s/settle/internal/sim/check"

// A Variation is a way in which [Check] derives more runs from a scenario.
//
// All but the last two change the steps. Such a run follows the scenario as far as
// one Settle and then goes its own way, so the scenario's later code and its
// invariants do not apply to it. It is judged only on what does not depend on history.
type Variation string

const (
	// FreshStart compares what each edit or deletion led to with what a controller
	// does that first starts afterwards.
	FreshStart = Variation(check.FreshStart)
	// EarlyStep takes the steps that follow a Settle before it, in the middle of the controller's work.
	EarlyStep = Variation(check.EarlyStep)
	// EarlyDelete deletes an object while it is being set up.
	EarlyDelete = Variation(check.EarlyDelete)
	// Recreate deletes an object and makes it again under the same name.
	Recreate = Variation(check.Recreate)
	// DeleteChild deletes something that the controller made.
	DeleteChild = Variation(check.DeleteChild)
	// EditChild changes a value in something that the controller made.
	EditChild = Variation(check.EditChild)
	// RemoveField removes an optional field from the spec of a custom resource.
	RemoveField = Variation(check.RemoveField)
	// StaleRestart restarts the controller on a server that is behind.
	StaleRestart = Variation(check.StaleRestart)
	// RepeatFault has a fault strike again when the write or call is retried.
	RepeatFault = Variation(check.RepeatFault)
	// PairFaults adds a second fault after the first, as the seed chooses.
	PairFaults = Variation(check.PairFaults)
)
