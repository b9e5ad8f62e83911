package check

import (
	"cmp"
	"slices"
)

// The most runs of a seed with the same fault twice, and with any two.
const (
	repeatBudget = 24
	pairBudget   = 32
)

// pairSign joins the two faults in an ID.
const pairSign = " + "

// pairsAfter returns the trials that add a fault to tr, at a point that its run reached afterwards.
func (s *search) pairsAfter(tr trial, run record) (pairs []trial) {
	// The faults of watches do not change the path that a controller takes.
	disruptive := []Fault{Crash, Fail, LoseReply, Conflict}
	if tr.second.fault != "" || !slices.Contains(disruptive, tr.fault) && tr.fault != DelayEvents {
		return nil
	}
	struck := false
	for _, p := range s.base.points(run) {
		for _, fault := range disruptive {
			if struck && p.stage == tr.at.stage && p.sort != atStep && p.admits(fault) && (s.opts.Faults == nil || slices.Contains(s.opts.Faults, fault)) {
				pair := tr
				pair.second = strike{fault, p}
				pairs = append(pairs, pair)
			}
		}
		struck = struck || p == tr.at
	}
	return pairs
}

func (t trial) isRepeat() bool {
	next := t.at
	next.nth++
	return t.second == strike{t.fault, next}
}

// choosePairs prefers a second fault at a write that only a recovery makes, since no other run tries that.
func (s *search) choosePairs() (chosen []trial) {
	slices.SortFunc(s.pairs, func(a, b trial) int { return cmp.Compare(a.id(), b.id()) })
	usual := s.base.points(s.clean)
	var repeats, recoveries, others []trial
	for _, tr := range s.pairs {
		switch {
		case tr.isRepeat():
			repeats = append(repeats, tr)
		case !slices.ContainsFunc(usual, func(p point) bool { return p.what == tr.second.at.what && p.stage == tr.at.stage }):
			recoveries = append(recoveries, tr)
		default:
			others = append(others, tr)
		}
	}
	if s.opts.varies(RepeatFault) {
		chosen = s.sample(repeats, repeatBudget)
	}
	if s.opts.varies(PairFaults) {
		recoveries = s.sample(recoveries, pairBudget/2)
		chosen = slices.Concat(chosen, recoveries, s.sample(others, pairBudget-len(recoveries)))
	}
	return chosen
}
