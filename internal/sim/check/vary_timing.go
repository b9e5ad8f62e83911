package check

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/settle-k8s/settle/internal/sim/faults"
)

// earlySteps has each stage's steps arrive during the work of the stage before.
func (p planner) earlySteps() (all []*detour) {
	for n := range len(p.stages) - 1 {
		if next := p.stages[n+1]; !p.stages[n].opaque && next.isRepeatable() {
			expected := func(s snapshot) bool { return len(p.base.differences(n+1, s.state).lines) == 0 }
			all = append(all, p.interruptions(n, next.steps, expected, "", fmt.Sprintf("the steps before Settle %d taken", n+2))...)
		}
	}
	return all
}

// earlyDeletions deletes each object while it is being set up.
func (p planner) earlyDeletions() (all []*detour) {
	for n := range p.stages {
		for _, created := range p.creations(n) {
			deletion := []step{{at: created.at, before: created.after}}
			name := p.base.mask(created.at.String())
			all = append(all, p.interruptions(n, deletion, nil, name+"/", name+" deleted")...)
		}
	}
	return all
}

// interruptions takes steps just before each write and call of a stage. The result must
// have what is the same whether the controllers did all of that stage's work or none.
// expected, if set, recognises what the scenario itself reached after those steps.
func (p planner) interruptions(n int, steps []step, expected func(snapshot) bool, id, words string) (all []*detour) {
	early := p.unseen(n, steps)
	late := p.reference(n, false, func(r *Run) snapshot {
		r.settle()
		r.repeat(steps...)
		return r.awaitState(expected)
	})
	for _, at := range p.base.points(p.clean) {
		if at.stage != n || at.sort != atWrite && at.sort != atCall {
			continue
		}
		all = append(all, &detour{
			id: id + at.id(), words: fmt.Sprintf("%s just before %q", words, at.what), stage: n, at: at,
			play: func(r *Run) []snapshot {
				if !r.interrupt(steps) {
					return nil
				}
				return []snapshot{r.awaitState(expected)}
			},
			judge: func(seen []snapshot) problem {
				if expected != nil && expected(seen[0]) {
					return problem{}
				}
				d := p.between(seen[0], late, early, "if the steps come sooner or later")
				return d.problem(ruleDiffers).after("It settles in a state that depends on when the steps came.")
			},
			isFaithful: func() bool {
				end, ok := late()
				return ok && (expected == nil || expected(end))
			},
		})
	}
	return all
}

// recreations deletes each object, and makes it again under the same name. The result must have
// what the first object had, if a second one also has that when the controllers start afresh for it.
func (p planner) recreations() (all []*detour) {
	for n, st := range p.stages {
		for _, created := range p.creations(n) {
			name, deletion := p.base.mask(created.at.String()), step{at: created.at, before: created.after}
			expected := func(s snapshot) bool { return len(p.base.differences(n, s.state).lines) == 0 }
			again := func(r *Run, before, between func(*Run)) snapshot {
				r.settle()
				r.noteFault("%s is deleted, and made again", name)
				before(r)
				r.repeat(deletion)
				between(r)
				r.repeat(created)
				return r.awaitState(expected)
			}
			nothing, quiet := func(*Run) {}, func(r *Run) { r.awaitState(nil) }
			first := func() (snapshot, bool) { return st.snapshot, true }
			afresh := p.reference(n, false, func(r *Run) snapshot { return again(r, nothing, func(r *Run) { quiet(r); r.restart() }) })
			add := func(id, words string, before, between func(*Run)) {
				all = append(all, &detour{
					id: fmt.Sprintf("%s %s %d", name, id, n+1), words: name + " deleted and made again " + words, stage: n,
					play: func(r *Run) []snapshot { return []snapshot{again(r, before, between)} },
					judge: func(seen []snapshot) problem {
						if expected(seen[0]) {
							return problem{}
						}
						const there = "the first time"
						d := p.between(seen[0], first, afresh, there)
						if second, ok := afresh(); ok && len(d.lines) == 0 && expected(second) {
							p.base.compareCopies(&d, p.base.states[n].copies, groupBy(seen[0].state, p.base.slot), there)
						}
						return d.problem(ruleDiffers).after("The new object is taken for the old one.")
					},
				})
			}
			add("later", "later", nothing, quiet)
			add("at once", "at once", nothing, func(r *Run) { r.awaitGone(created.at) })
			if len(st.objects[created.at].GetFinalizers()) == 0 {
				add("unseen", "while events are lost", (*Run).loseAllEvents, nothing)
			}
		}
	}
	return all
}

func (r *Run) loseAllEvents() {
	var l *life
	if r.locked(func() { l = r.processes.current }); l != nil {
		r.injectStepFault(l, ExpireWatches)
	}
}

// awaitGone returns soon after an object has gone, or when it is plain that it stays.
func (r *Run) awaitGone(at ref) {
	began := time.Now()
	for exists := true; time.Since(began) < r.timing.quiet; r.sleep(time.Millisecond + time.Since(began)/10) {
		r.observe()
		r.proceed()
		if r.locked(func() { exists = r.world.objects[at] != nil }); !exists {
			return
		}
	}
}

// staleRestarts restarts the controllers on a server that is behind, from which they see
// the past again. Nothing that had settled may change for good, and no data may be lost.
func (p planner) staleRestarts() (all []*detour) {
	// prepare returns the version to go back to.
	add := func(n int, id, words string, prepare func(r *Run) string) {
		all = append(all, &detour{
			id: fmt.Sprintf("%s %d", id, n+1), words: words, stage: n,
			play: func(r *Run) []snapshot {
				r.settle()
				version := prepare(r)
				before := r.snapshot()
				r.restartAt(version)
				return []snapshot{before, r.awaitState(func(s snapshot) bool { return !p.rewound(before, s).exists() })}
			},
			judge: func(seen []snapshot) problem { return p.rewound(seen[0], seen[1]) },
		})
	}
	for n, st := range p.stages {
		if !st.isRepeatable() {
			continue
		}
		add(n, "settle", fmt.Sprintf("a restart after Settle %d on a view that is behind", n+1), func(r *Run) string {
			stages := r.record().stages
			if n == 0 {
				return stages[0].written
			}
			return stages[n-1].version
		})
		for _, created := range p.creations(n) {
			name := p.base.mask(created.at.String())
			add(n, name, name+" deleted and made again, and then a restart on a view from its deletion", func(r *Run) (version string) {
				r.repeat(step{at: created.at, before: created.after})
				r.locked(func() { version = r.script.written })
				r.awaitState(nil)
				r.repeat(created)
				r.awaitState(nil)
				return version
			})
		}
		if undo := reversed(st.steps); undo != nil {
			add(n, "undone", fmt.Sprintf("the steps before Settle %d undone, and then a restart on a view from before that", n+1), func(r *Run) string {
				version := r.snapshot().version
				r.repeat(undo...)
				r.awaitState(nil)
				return version
			})
		}
	}
	return all
}

// reversed returns the steps that undo some edits, or nil if not all are edits.
func reversed(steps []step) (undo []step) {
	for _, s := range slices.Backward(steps) {
		if s.before == nil || s.after == nil {
			return nil
		}
		undo = append(undo, step{s.at, s.after, s.before})
	}
	return undo
}

// restartAt serves an old version to the lists that accept one, and the events since then one by one.
func (r *Run) restartAt(version string) {
	r.noteFault("the controller restarts on a server that is behind, and has no streaming lists")
	home := faults.Match{If: func(req faults.Request) bool { return !strings.HasSuffix(req.Host, "."+domain) }}
	var rules []*faults.Rule
	r.restart(func(f *faults.Injector) {
		rules = append(rules, f.Always(home, faults.RefuseStreamingLists()), f.Always(home, faults.StaleLists(version)), f.Always(home, faults.SpaceEvents(r.timing.lag/2)))
	})
	r.awaitQuiet(r.timing.brief)
	for _, rule := range rules {
		rule.Lift()
	}
}
