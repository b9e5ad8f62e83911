package check

import (
	"fmt"
	"slices"
	"strings"
	"time"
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

// A strike is a fault at a point.
type strike struct {
	fault Fault
	at    point
}

// A trial is the plan of one run.
type trial struct {
	seed   uint64
	clock  clock
	plain  bool // nothing is checked but what the scenario asks for
	inStep bool // no Settle returns sooner than in the clean run
	idle   bool // it only waits, where others restart to force a further pass
	strike
	second strike
	detour *detour
}

// A clock says when a run starts.
type clock uint8

const (
	firstClock clock = iota
	otherPhase       // of the second clean run: whatever is made from the time differs, and so shows as random
	samePhase        // of a third: another year with the same calendar
	shifted          // as otherPhase, but with the first run's seed
)

func (t trial) epoch() time.Time {
	const day, year = 24 * time.Hour, 365 * 24 * time.Hour
	// A whole second, and as far as can be from the full hour at which schedules tend to fire.
	start := time.Date(2000, 1, 1, 10, 1, 0, 0, time.UTC).Add(draw(t.seed, 8*year, "epoch", 0).Truncate(day))
	switch t.clock {
	case samePhase:
		return start.AddDate(28, 0, 0)
	case otherPhase, shifted:
		return start.Add(draw(^t.seed, 10*year, "epoch", 0))
	}
	return start
}

// trials lists the runs that follow the clean ones.
func trials(seed uint64, points []point, faults []Fault) (all []trial) {
	for _, fault := range append([]Fault{restart}, AllFaults()...) {
		for _, p := range points {
			if p.admits(fault) && (fault == restart || faults == nil || slices.Contains(faults, fault)) {
				all = append(all, trial{seed: seed, strike: strike{fault, p}})
			}
		}
	}
	return all
}

// randomSeed is the seed of all that is random in the run. One with a fault shares the
// first clean run's, so that it takes the same path as far as its point.
func (t trial) randomSeed() uint64 {
	if t.clock == otherPhase || t.clock == samePhase {
		return ^t.seed
	}
	return t.seed
}

func (p point) id() string {
	return fmt.Sprintf("%s %d.%d", strings.TrimSpace(string(p.sort)+" "+p.what), p.stage+1, p.nth)
}

func (t trial) id() string {
	switch {
	case t.detour != nil:
		return fmt.Sprintf("%d/%s/%s", t.seed, t.detour.variation, t.detour.id)
	case t.fault == "":
		return fmt.Sprintf("%d/clean", t.seed)
	case t.second.fault == "":
		return fmt.Sprintf("%d/%s/%s", t.seed, t.fault, t.at.id())
	}
	return fmt.Sprintf("%d/%s/%s%s%s/%s", t.seed, t.fault, t.at.id(), pairSign, t.second.fault, t.second.at.id())
}

func (t trial) String() string {
	switch {
	case t.plain:
		return "The scenario failed"
	case t.detour != nil:
		return "With " + t.detour.words
	case t.fault == "":
		return "With no fault"
	case t.second.fault == "":
		return "With " + t.words()
	case t.isRepeat():
		return "With " + t.words() + ", twice"
	}
	return "With " + t.words() + ", and then " + t.second.words()
}

func (s strike) words() string {
	switch {
	case s.fault == restart:
		return fmt.Sprintf("a restart after Settle %d", s.at.stage+1)
	case s.at.sort == atStep && s.fault == Crash:
		return fmt.Sprintf("the controller down during the steps before Settle %d", s.at.stage+1)
	case s.at.sort == atStep:
		return fmt.Sprintf("the events lost of the steps before Settle %d", s.at.stage+1)
	}
	return fmt.Sprintf("%s %q", s.fault.phrase(), s.at.what)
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
