package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

const (
	// minWord is the length from which two random words are not equal by chance.
	minWord = 5
	// idleRepeats is how many points of a series are tried that change nothing, such as a poll.
	idleRepeats = 2
)

// A baseline is what two clean runs have in common.
//
// A word that only one of them has is random: a generated name, a UID, a
// password, a hash of those. In a name it becomes a star, so that objects are
// matched by what is left. A value that has one may be anything in another run,
// within three limits: it keeps its other words, it is still found wherever both
// clean runs had a copy of it, and in a Secret it is replaced no more often.
type baseline struct {
	stable   vocabulary
	masked   sync.Map // of stable.mask, by its argument
	states   []expectation
	replaced map[string]int // by the slot of each random value in a Secret
}

// An expectation is the state at one Settle, by slot: a fact's place, masked.
type expectation struct {
	facts  map[string][]fact
	random map[string][]string // the words that such a value has all the same
	copies []copyOf
}

// A copyOf says that each value of one slot is within a value of another.
type copyOf struct{ original, within string }

func newBaseline(a, b record) *baseline {
	base := &baseline{stable: a.vocabulary().shared(b.vocabulary()), replaced: map[string]int{}}
	inA, inB := base.replacements(a), base.replacements(b)
	for i, state := range a.states {
		e := expectation{facts: groupBy(state, base.slot), random: map[string][]string{}}
		if i < len(b.states) {
			base.learnRandom(&e, groupBy(b.states[i], base.slot))
		}
		for slot := range e.random {
			if e.facts[slot][0].isSecretData() {
				base.replaced[slot] = max(inA[slot], inB[slot])
			}
		}
		base.states = append(base.states, e)
	}
	return base
}

func (f fact) isSecretData() bool { return f.secret && strings.HasPrefix(f.path, "data.") }

func (r record) vocabulary() vocabulary {
	v := vocabulary{}
	for _, state := range r.states {
		for _, f := range state {
			v.learn(f.object, f.path, f.value)
		}
	}
	for _, visit := range r.visits {
		v.learn(visit.what)
	}
	return v
}

func (b *baseline) mask(text string) string {
	masked, ok := b.masked.Load(text)
	if !ok {
		masked = b.stable.mask(text)
		b.masked.Store(text, masked)
	}
	return masked.(string)
}

func (b *baseline) slot(f fact) string {
	return fact{object: b.mask(f.object), path: b.mask(f.path)}.place()
}

func (b *baseline) learnRandom(e *expectation, twin map[string][]fact) {
	for slot, facts := range e.facts {
		ours, theirs := valuesOf(facts), valuesOf(twin[slot])
		// A value with the same words in another order is not random: its order is unstable.
		if slices.Equal(ours, theirs) || !facts[0].isSecretData() && len(b.stable.unknownWords(strings.Join(slices.Concat(ours, theirs), " "))) == 0 {
			continue
		}
		inOurs, inTheirs := vocabulary{}, vocabulary{}
		inOurs.learn(ours...)
		inTheirs.learn(theirs...)
		e.random[slot] = slices.DeleteFunc(slices.Sorted(maps.Keys(inOurs.shared(inTheirs))), func(word string) bool { return len(word) < minWord })
	}
	slots := slices.Sorted(maps.Keys(e.random))
	for _, original := range slots {
		for _, within := range slots {
			c := copyOf{original, within}
			if original != within && len(valuesOf(e.facts[original])[0]) >= minWord && c.holds(e.facts) && c.holds(twin) {
				e.copies = append(e.copies, c)
			}
		}
	}
}

func (c copyOf) holds(facts map[string][]fact) bool {
	return !slices.ContainsFunc(facts[c.original], func(original fact) bool {
		return !slices.ContainsFunc(facts[c.within], func(f fact) bool { return strings.Contains(f.value, original.value) })
	})
}

// judge returns what is wrong with a whole run, if anything.
func (b *baseline) judge(r record) string {
	for i, state := range r.states {
		if problem := b.compare(i, state); problem != "" {
			return problem
		}
	}
	if len(r.states) != len(b.states) {
		return unevenSettles
	}
	counts := b.replacements(r)
	for _, slot := range slices.Sorted(maps.Keys(b.replaced)) {
		if counts[slot] > b.replaced[slot] {
			return fmt.Sprintf("A random value was made anew after it had been stored, where others may have read it.\n  %s was replaced %s, and %s in the clean run",
				slot, times(counts[slot]), times(b.replaced[slot]))
		}
	}
	return ""
}

const unevenSettles = "  the scenario must call Settle equally often in every run"

func times(n int) string {
	if n < 3 {
		return []string{"never", "once", "twice"}[n]
	}
	return fmt.Sprintf("%d times", n)
}

// compare returns how the state at a Settle differs from the clean run's, if it does.
func (b *baseline) compare(stage int, got state) string {
	if stage >= len(b.states) {
		return unevenSettles
	}
	want, facts := b.states[stage], groupBy(got, b.slot)
	problems, uneven := b.compareObjects(want.facts, facts)
	for _, slot := range sortedKeys(want.facts, facts) {
		if want.accepts(slot, facts[slot]) {
			continue
		}
		if f := slices.Concat(facts[slot], want.facts[slot])[0]; !uneven[b.mask(f.object)] {
			problems = append(problems, differ(slot, facts[slot], want.facts[slot]))
		}
	}
	if len(problems) == 0 {
		for _, c := range want.copies {
			if !c.holds(facts) {
				return fmt.Sprintf("  %s does not match %s, as it does in the clean run", facts[c.within][0].place(), facts[c.original][0].place())
			}
		}
		return ""
	}
	return bullets(problems)
}

func differ(slot string, got, want []fact) string {
	if len(got) != len(want) && len(got) > 0 && len(want) > 0 {
		return fmt.Sprintf("%s occurs %s, and %s in the clean run: %s", slot, times(len(got)), times(len(want)), show(got))
	}
	place := slot
	if len(got) == 1 {
		place = got[0].place()
	}
	return fmt.Sprintf("%s is %s, and %s in the clean run", place, show(got), show(want))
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

// compareObjects reports objects that are extra or missing, so that their fields need not be.
func (b *baseline) compareObjects(want, got map[string][]fact) (problems []string, uneven map[string]bool) {
	names := func(facts map[string][]fact) map[string][]fact {
		all := slices.DeleteFunc(slices.Concat(slices.Collect(maps.Values(facts))...), func(f fact) bool { return f.path != "metadata.name" })
		return groupBy(all, func(f fact) string { return b.mask(f.object) })
	}
	wanted, found := names(want), names(got)
	uneven = map[string]bool{}
	for _, object := range sortedKeys(wanted, found) {
		switch w, f := wanted[object], found[object]; {
		case len(w) == len(f):
			continue
		case len(f) == 0:
			problems = append(problems, object+" is missing")
		case len(w) == 0:
			problems = append(problems, f[0].object+" exists, and does not in the clean run")
		default:
			problems = append(problems, fmt.Sprintf("there are %d of %s, and %d in the clean run", len(f), object, len(w)))
		}
		uneven[object] = true
	}
	return problems, uneven
}

// replacements counts, by slot, how often a Secret's value lost most of what was random in it.
func (b *baseline) replacements(r record) map[string]int {
	counts, last := map[string]int{}, map[string]string{}
	for _, f := range r.history {
		if old, ok := last[f.place()]; ok && old != f.value && old != "" {
			kept, lost := 0, 0
			for _, word := range b.stable.unknownWords(old) {
				if strings.Contains(f.value, word) {
					kept += len(word)
				} else {
					lost += len(word)
				}
			}
			if lost >= kept {
				counts[b.slot(f)]++
			}
		}
		last[f.place()] = f.value
	}
	return counts
}

// points returns where to try faults, named as any run will know them.
func (b *baseline) points(clean record) (points []point) {
	seen := map[point]int{}
	for _, v := range clean.visits {
		p := point{sort: v.sort, what: b.mask(v.what), stage: v.stage}
		seen[p]++
		if p.nth = seen[p]; v.changed || p.nth <= idleRepeats {
			points = append(points, p)
		}
	}
	return points
}
