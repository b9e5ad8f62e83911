package check

import (
	"fmt"
	"slices"
	"strings"
)

// A Fault is a way for a write, an outside call or a step to go wrong.
type Fault string

// The faults. Package settletest says what each does.
const (
	Crash           Fault = "crash"
	Fail            Fault = "fail"
	LoseReply       Fault = "lose-reply"
	Conflict        Fault = "conflict"
	Throttle        Fault = "throttle"
	DelayEvents     Fault = "delay-events"
	DuplicateEvents Fault = "duplicate-events"
	CutWatches      Fault = "cut-watches"
	ExpireWatches   Fault = "expire-watches"

	// restart forces further passes in the middle of a scenario.
	restart Fault = "restart"
)

// AllFaults returns every fault, in the order they are tried.
func AllFaults() []Fault {
	return []Fault{Crash, Fail, LoseReply, Conflict, Throttle, DelayEvents, DuplicateEvents, CutWatches, ExpireWatches}
}

// A point is a place in a run. Goroutines interleave differently each time, so
// it is known by what it does, and not by how much came before it.
type point struct {
	sort  pointSort
	what  string // "create secrets default/db", or the name of a call
	stage int    // how many times the run had settled
	nth   int    // among those alike in the stage, from 1
}

type pointSort string

const (
	atWrite  pointSort = "write"
	atCall   pointSort = "call"
	atStep   pointSort = "step" // the scenario's first write in a stage
	atSettle pointSort = "settle"
)

// admits reports whether fault means anything at p.
func (p point) admits(fault Fault) bool {
	switch p.sort {
	case atWrite:
		return fault != restart && (fault != Conflict || !strings.HasPrefix(p.what, "create "))
	case atCall:
		return fault == Crash || fault == Fail || fault == LoseReply
	case atStep:
		return fault == Crash || fault == ExpireWatches
	}
	return fault == restart
}

// A trial is the plan of one run.
type trial struct {
	seed  uint64
	twin  bool // the second clean run
	plain bool // nothing is checked but what the scenario asks for
	fault Fault
	at    point
}

// trials lists the runs that follow the clean ones.
func trials(seed uint64, points []point, faults []Fault) (all []trial) {
	for _, fault := range append([]Fault{restart}, AllFaults()...) {
		for _, p := range points {
			if p.admits(fault) && (fault == restart || faults == nil || slices.Contains(faults, fault)) {
				all = append(all, trial{seed: seed, fault: fault, at: p})
			}
		}
	}
	return all
}

// randomSeed is the seed of all that is random in the run. One with a fault shares the
// first clean run's, so that it takes the same path as far as its point.
func (t trial) randomSeed() uint64 {
	if t.twin {
		return ^t.seed
	}
	return t.seed
}

func (t trial) id() string {
	if t.fault == "" {
		return fmt.Sprintf("%d/clean", t.seed)
	}
	return fmt.Sprintf("%d/%s/%s %d.%d", t.seed, t.fault, strings.TrimSpace(string(t.at.sort)+" "+t.at.what), t.at.stage+1, t.at.nth)
}

func (t trial) String() string {
	switch {
	case t.plain:
		return "The scenario failed"
	case t.fault == "":
		return "With no fault"
	case t.fault == restart:
		return fmt.Sprintf("With a restart after Settle %d", t.at.stage+1)
	case t.at.sort == atStep && t.fault == Crash:
		return fmt.Sprintf("With the controller down during the steps before Settle %d", t.at.stage+1)
	case t.at.sort == atStep:
		return fmt.Sprintf("With the events lost of the steps before Settle %d", t.at.stage+1)
	}
	return fmt.Sprintf("With %s %q", t.fault.phrase(), t.at.what)
}

// phrase describes the fault, in words that the name of a write or a call can follow.
func (f Fault) phrase() string {
	return map[Fault]string{
		Crash:           "a crash after",
		Fail:            "a failure of",
		LoseReply:       "the reply lost to",
		Conflict:        "a conflict on",
		Throttle:        "throttling of",
		DelayEvents:     "late events from",
		DuplicateEvents: "duplicate events from",
		CutWatches:      "watches cut at",
		ExpireWatches:   "watches expired at",
	}[f]
}
