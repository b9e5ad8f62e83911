package faults

import (
	"math"
	"slices"
)

// A Rule is a fault in force.
type Rule struct {
	f      *Injector
	match  Match
	fault  Fault
	limit  int
	hits   int // guarded by f.mu
	hit    chan struct{}
	lifted chan struct{}
}

// Once applies fault to the next request or event that m selects.
func (f *Injector) Once(m Match, fault Fault) *Rule { return f.Times(1, m, fault) }

// Always applies fault to all that m selects, until the rule is lifted.
func (f *Injector) Always(m Match, fault Fault) *Rule { return f.Times(math.MaxInt, m, fault) }

// Times applies fault to the next n requests or events that m selects. Those
// that the fault does not concern, such as reads for LoseReply, do not count.
func (f *Injector) Times(n int, m Match, fault Fault) *Rule {
	r := &Rule{f: f, match: m, fault: fault, limit: n, hit: make(chan struct{}), lifted: make(chan struct{})}
	f.mu.Lock()
	defer f.mu.Unlock()
	if n > 0 {
		f.rules = append(f.rules, r)
	}
	return r
}

// Lift ends the rule, and releases whatever it blocks, holds or delays. It may be called again.
func (r *Rule) Lift() {
	r.f.mu.Lock()
	defer r.f.mu.Unlock()
	r.f.rules = slices.DeleteFunc(r.f.rules, func(other *Rule) bool { return other == r })
	select {
	case <-r.lifted:
	default:
		close(r.lifted)
	}
}

// Hits returns how many times the rule has applied.
func (r *Rule) Hits() int {
	r.f.mu.Lock()
	defer r.f.mu.Unlock()
	return r.hits
}

// Hit returns a channel that is closed when the rule first applies.
func (r *Rule) Hit() <-chan struct{} { return r.hit }

// claim returns the rules of one stage that apply to req, and counts a hit for each.
func (f *Injector) claim(at stage, req Request) []*Rule {
	f.mu.Lock()
	defer f.mu.Unlock()
	var claimed []*Rule
	for _, r := range f.rules {
		if r.fault.stage != at || r.fault.concerns != nil && !r.fault.concerns(req) || !r.match.selects(req) {
			continue
		}
		claimed = append(claimed, r)
		if r.hits++; r.hits == 1 {
			close(r.hit)
		}
		if at.isExclusive() {
			break
		}
	}
	f.rules = slices.DeleteFunc(f.rules, func(r *Rule) bool { return r.hits == r.limit })
	return claimed
}
