package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// freshStarts returns, by stage, the runs in which the controllers first start when its steps have been taken.
func (p planner) freshStarts() (all []reference) {
	for n, st := range p.stages {
		if st.opaque || n > 0 && len(st.steps) == 0 {
			break
		}
		if n == 0 {
			all = append(all, func() (snapshot, bool) { return st.snapshot, true })
		} else {
			all = append(all, p.unseen(0, p.stepsAfterFirst(n)))
		}
	}
	return all
}

// stepsAfterFirst returns the steps from the second stage up to stage n.
func (p planner) stepsAfterFirst(n int) (steps []step) {
	for _, st := range p.stages[1 : n+1] {
		steps = append(steps, st.steps...)
	}
	return steps
}

// freshComparisons compares what each edit or deletion led to with what a fresh start does.
func (p planner) freshComparisons() (all []*detour) {
	for n := 1; n < len(p.fresh); n++ {
		steps := p.stages[n].steps
		// Without one of its inputs, a controller may rightly keep what it made from it.
		if slices.ContainsFunc(steps, func(s step) bool { return !p.stages[n-1].isPrimary(s.at) }) {
			continue
		}
		all = append(all, &detour{
			id: fmt.Sprint("settle ", n+1), words: fmt.Sprintf("no fault, beside a fresh start from the objects of Settle %d", n+1), stage: n,
			play: func(r *Run) []snapshot { return []snapshot{r.record().stages[n-1].snapshot, r.settle()} },
			judge: func(seen []snapshot) problem {
				return p.leftBehind(steps, seen[0], seen[1], p.fresh[n-1], p.fresh[n])
			},
			isFaithful: func() bool { return p.repeatsTo(n) },
		})
	}
	return all
}

// repeatsTo reports whether the recorded steps alone lead to the state of a stage.
// They do not if the scenario also changes something that no run can see.
func (p planner) repeatsTo(n int) bool {
	_, ok := p.reference(0, false, func(r *Run) snapshot {
		end := r.settle()
		for _, st := range p.stages[1 : n+1] {
			r.repeat(st.steps...)
			end = r.settle()
		}
		return end
	})()
	return ok
}

// removals takes each field out of each spec. The server refuses that for one that is required.
func (p planner) removals() (all []*detour) {
	tried := map[string]bool{}
	for n := range p.fresh {
		st := p.stages[n]
		for _, at := range st.refs() {
			if !st.isPrimary(at) || !isCustom(st.objects[at]) {
				continue
			}
			for _, path := range fieldsBelow(st.objects[at].Object["spec"], "spec") {
				name := p.base.mask(at.String() + " " + strings.Join(path, "."))
				if tried[name] {
					continue
				}
				tried[name] = true
				removal := step{at, st.objects[at], st.objects[at].DeepCopy()}
				unstructured.RemoveNestedField(removal.after.Object, path...)
				fresh := p.unseen(0, append(p.stepsAfterFirst(n), removal))
				all = append(all, &detour{
					id: fmt.Sprintf("%s %d", name, n+1), words: fmt.Sprintf("%s removed after Settle %d", name, n+1), stage: n, mayNotSettle: true,
					play: func(r *Run) []snapshot {
						before := r.settle()
						r.noteFault("%s is removed", name)
						r.repeat(removal)
						return []snapshot{before, r.awaitState(nil)}
					},
					judge: func(seen []snapshot) problem {
						return p.leftBehind([]step{removal}, seen[0], seen[1], p.fresh[n], fresh)
					},
					isFaithful: func() bool { return n == 0 || p.repeatsTo(n) },
				})
			}
		}
	}
	return all
}

// fieldsBelow returns the paths of the fields in a value, but not of those within lists.
func fieldsBelow(value any, path ...string) (paths [][]string) {
	fields, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		below := append(slices.Clone(path), key)
		paths = append(append(paths, below), fieldsBelow(fields[key], below...)...)
	}
	return paths
}
