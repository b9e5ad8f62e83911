package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// differences are the ways in which a state is not as expected.
type differences struct {
	where string // of the first
	lines []string
	facts []fact
}

func (d *differences) add(b *baseline, f fact, format string, args ...any) {
	if len(d.lines) == 0 {
		d.where = b.mask(f.object)
		// The paths of outside state are mostly names, and an object's name stands for the object.
		if field, _, _ := strings.Cut(f.path, "["); !f.outside && f.path != namePath {
			d.where += " " + b.mask(field)
		}
	}
	d.lines, d.facts = append(d.lines, fmt.Sprintf(format, args...)), append(d.facts, f)
}

func (d *differences) problem(rule string) problem {
	if len(d.lines) == 0 {
		return problem{}
	}
	return newProblem(rule, d.where, "%s", bullets(d.lines))
}

var unevenSettles = worded("  the scenario must call Settle equally often in every run")

// judge returns what is wrong with a whole run, if anything.
func (b *baseline) judge(r record) problem {
	for i, st := range r.stages {
		if wrong := b.compare(i, st.snapshot, r.stages[:i]); wrong.exists() {
			return wrong
		}
	}
	if b.hasDiverged(r.stages) {
		return problem{}
	}
	if len(r.stages) != len(b.states) {
		return unevenSettles
	}
	counts := b.replacements(r)
	for _, slot := range slices.Sorted(maps.Keys(b.replaced)) {
		if counts[slot] > b.replaced[slot] {
			return newProblem("replaced", slot, "A random value was made anew after it had been stored, where others may have read it.\n  %s was replaced %s, and %s in the clean run",
				slot, times(counts[slot]), times(b.replaced[slot]))
		}
	}
	return problem{}
}

// differing returns the facts in which a run first differs.
func (b *baseline) differing(r record) []fact {
	for i, st := range r.stages[:min(len(r.stages), len(b.states))] {
		if d := b.differences(i, st.state); len(d.facts) > 0 {
			return d.facts
		}
	}
	return nil
}

// hasDiverged reports whether a run has had another of the outcomes that the scenario allows.
func (b *baseline) hasDiverged(stages []stage) bool {
	for i, st := range stages[:min(len(stages), len(b.states))] {
		if st.outcome != b.states[i].outcome {
			return true
		}
	}
	return false
}

// compare returns how the state at a Settle differs from the clean run's, if it does.
func (b *baseline) compare(n int, got snapshot, earlier []stage) problem {
	switch {
	case b.hasDiverged(earlier):
		return problem{}
	case n >= len(b.states):
		return unevenSettles
	case got.outcome != b.states[n].outcome:
		return problem{}
	}
	d := b.differences(n, got.state)
	return d.problem(ruleDiffers)
}

const inCleanRun = "in the clean run"

func (b *baseline) differences(n int, got state) (d differences) {
	want, facts := b.states[n], groupBy(got, b.slot)
	wanted, found := b.objectsIn(want.facts), b.objectsIn(facts)
	for _, object := range sortedKeys(wanted, found) {
		b.compareCounts(&d, found[object], wanted[object], inCleanRun)
	}
	for _, slot := range sortedKeys(want.facts, facts) {
		// Of an object that is extra or missing, the fields need not be told.
		object := b.mask(slices.Concat(facts[slot], want.facts[slot])[0].object)
		if len(wanted[object]) == len(found[object]) && !want.accepts(slot, facts[slot]) {
			b.differ(&d, facts[slot], want.facts[slot], inCleanRun)
		}
	}
	if len(d.lines) == 0 {
		b.compareCopies(&d, want.copies, facts, inCleanRun)
	}
	return d
}

// objectsIn returns one fact for each object, by its masked name.
func (b *baseline) objectsIn(facts map[string][]fact) map[string][]fact {
	objects := map[string][]fact{}
	for _, slot := range facts {
		if f := slot[0]; f.path == namePath && !f.outside {
			objects[b.mask(f.object)] = slot
		}
	}
	return objects
}

func (b *baseline) compareCounts(d *differences, got, want []fact, there string) {
	switch {
	case len(got) == len(want):
	case len(got) == 0:
		d.add(b, want[0], "%s is missing", b.mask(want[0].object))
	case len(want) == 0:
		d.add(b, got[0], "%s exists, and does not %s", got[0].object, there)
	default:
		d.add(b, got[0], "there are %d of %s, and %d %s", len(got), b.mask(got[0].object), len(want), there)
	}
}

func (b *baseline) compareCopies(d *differences, copies []copyOf, facts map[string][]fact, there string) {
	for _, c := range copies {
		if len(facts[c.within]) > 0 && !c.holds(facts) {
			d.add(b, facts[c.within][0], "%s does not match %s, as it does %s", facts[c.within][0].place(), facts[c.original][0].place(), there)
			return
		}
	}
}

func (b *baseline) differ(d *differences, got, want []fact, there string) {
	f := slices.Concat(got, want)[0]
	place := b.slot(f)
	if len(got) != len(want) && len(got) > 0 && len(want) > 0 {
		d.add(b, f, "%s occurs %s, and %s %s: %s", place, times(len(got)), times(len(want)), there, show(got))
		return
	}
	if len(got) == 1 {
		place = f.place()
	}
	d.add(b, f, "%s is %s, and %s %s", place, show(got), show(want), there)
}

func (e expectation) accepts(slot string, got []fact) bool {
	words, random := e.random[slot]
	values, wanted := valuesOf(got), valuesOf(e.facts[slot])
	if !random || len(values) != len(wanted) {
		return slices.Equal(values, wanted)
	}
	all := strings.Join(values, " ")
	return (values[0] != "" || wanted[0] == "") && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(all, word) })
}

func times(n int) string {
	if n < 3 {
		return []string{"never", "once", "twice"}[n]
	}
	return fmt.Sprintf("%d times", n)
}
