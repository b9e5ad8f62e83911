package check

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/settle-k8s/settle/internal/sim/faults"
)

// traffic is the account of a run's writes and calls.
type traffic struct {
	visits   []*visit
	writes   int // of the controllers
	injected bool
	wanted   []injection
	lifts    []func() // that end faults at the end of the stage
	pending  map[pendingKey]*visit

	// These count within a stage.
	seen     map[point]int // by point without its nth
	rewrites map[string]int
	changes  int
	steps    int
	refused  bool

	recent      map[string]int
	recentSince time.Time
}

func newTraffic() traffic {
	return traffic{pending: map[pendingKey]*visit{}, seen: map[point]int{}, rewrites: map[string]int{}, recent: map[string]int{}}
}

type pendingKey struct {
	via    *faults.Injector
	serial uint64
}

// A visit is one occasion on which a run reaches a point.
type visit struct {
	point
	masked  point // as every run knows it
	fault   Fault // that is injected there
	target  ref   // of a write
	line    *line
	changed bool
}

// An injection is a fault that the scenario asked for.
type injection struct {
	fault  Fault
	prefix string
	suffix string // that names a further cluster
}

// Inject applies fault to the next write or call whose description starts with prefix.
// On a further cluster, only its own writes count.
func (c *Cluster) Inject(fault Fault, prefix string) {
	r := c.Run
	if !slices.Contains(AllFaults(), fault) {
		r.Fatalf("Inject was given the fault %q, which is none of %q.", fault, AllFaults())
	}
	r.markOpaque()
	r.locked(func() { r.traffic.wanted = append(r.traffic.wanted, injection{fault, prefix, inCluster(c.name)}) })
}

func (r *Run) requireInjections() {
	var left []injection
	r.locked(func() { left = r.traffic.wanted })
	if len(left) > 0 && r.trial.fault == "" {
		r.Fatalf("Inject(%s, %q) had no effect: no later write or call starts with those words and can meet that fault.", left[0].fault, left[0].prefix)
	}
}

func (r *Run) wasInjected() bool {
	return slices.ContainsFunc(r.record().visits, func(v *visit) bool { return v.fault != "" && v.masked == cmp.Or(r.trial.second, r.trial.strike).at })
}

// Writes returns how many write requests the controllers have sent.
func (r *Run) Writes() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.traffic.writes
}

// reach counts a visit to a point, and decides its fault.
func (r *Run) reach(sort pointSort, what string) *visit {
	r.progress.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.world.frozen { // a further pass meets no faults
		return &visit{point: point{sort: sort, what: what}}
	}
	t := &r.traffic
	p := point{sort: sort, what: what, stage: len(r.stages)}
	if r.base != nil {
		p.what = r.base.mask(what)
	}
	t.seen[p]++
	p.nth = t.seen[p]

	v := &visit{point: p}
	v.what, v.masked = what, p
	wanted := slices.IndexFunc(t.wanted, func(in injection) bool {
		return sort != atStep && v.admits(in.fault) && strings.HasPrefix(what, in.prefix) && strings.HasSuffix(what, in.suffix)
	})
	switch {
	case r.trial.fault != "" && r.trial.at == p:
		v.fault = r.trial.fault
	case r.trial.second.fault != "" && r.trial.second.at == p:
		v.fault = r.trial.second.fault
	case wanted >= 0:
		v.fault = t.wanted[wanted].fault
		t.wanted = slices.Delete(t.wanted, wanted, wanted+1)
	}
	t.injected = t.injected || v.fault != "" && v.fault != restart
	t.visits = append(t.visits, v)
	return v
}

// nextStage ends the faults that last for a stage, and starts its counts anew.
func (r *Run) nextStage(settled snapshot) {
	r.mu.Lock()
	r.stages = append(r.stages, stage{r.script, settled})
	r.script, r.world.settledAt = script{started: time.Now()}, time.Now()
	t := &r.traffic
	lifts := t.lifts
	t.lifts, t.changes, t.steps, t.refused = nil, 0, 0, false
	clear(t.rewrites)
	r.mu.Unlock()
	for _, lift := range lifts {
		lift()
	}
}
