package check

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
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
	stable       vocabulary
	masked       sync.Map // of stable.mask, by its argument
	states       []expectation
	random       map[string]bool // the slots that are in any expectation's
	followsClock bool            // the state depends on when a run starts
	replaced     map[string]int  // by the slot of each random value in a Secret
}

// An expectation is the state at one Settle, by slot: a fact's place, masked.
type expectation struct {
	facts   map[string][]fact
	random  map[string][]string // the words that such a value has all the same
	copies  []copyOf
	outcome string
	elapsed time.Duration
}

// A copyOf says that each value of one slot is within a value of another.
type copyOf struct{ original, within string }

func newBaseline(first record, others ...record) *baseline {
	base := &baseline{stable: first.vocabulary(), replaced: map[string]int{}, random: map[string]bool{}}
	for _, other := range others {
		base.stable = base.stable.shared(other.vocabulary())
	}
	for i, st := range first.stages {
		e := expectation{facts: groupBy(st.state, base.slot), random: map[string][]string{}, outcome: st.outcome, elapsed: st.elapsed}
		var twins []map[string][]fact
		for _, other := range others {
			if i < len(other.stages) {
				twins = append(twins, groupBy(other.stages[i].state, base.slot))
			}
		}
		base.learnRandom(&e, twins)
		for slot := range e.random {
			if base.random[slot] = true; e.facts[slot][0].isSecretData() {
				base.replaced[slot] = 0
			}
		}
		base.states = append(base.states, e)
	}
	for _, r := range append(others, first) {
		counts := base.replacements(r)
		for slot, most := range base.replaced {
			base.replaced[slot] = max(most, counts[slot])
		}
	}
	return base
}

func (f fact) isSecretData() bool { return f.secret && strings.HasPrefix(f.path, "data.") }

func (r record) vocabulary() vocabulary {
	v := vocabulary{}
	for _, st := range r.stages {
		for _, f := range st.state {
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

func (b *baseline) learnRandom(e *expectation, twins []map[string][]fact) {
	for slot, facts := range e.facts {
		ours, kept, random := valuesOf(facts), vocabulary{}, false
		for _, twin := range twins {
			theirs := valuesOf(twin[slot])
			// A value with the same words in another order is not random: its order is unstable.
			if slices.Equal(ours, theirs) || !facts[0].isSecretData() && len(b.stable.unknownWords(strings.Join(slices.Concat(ours, theirs), " "))) == 0 {
				continue
			}
			if !random {
				kept.learn(ours...)
			}
			inTheirs := vocabulary{}
			inTheirs.learn(theirs...)
			kept, random = kept.shared(inTheirs), true
		}
		if random {
			e.random[slot] = slices.DeleteFunc(slices.Sorted(maps.Keys(kept)), func(word string) bool { return len(word) < minWord })
		}
	}
	slots := slices.Sorted(maps.Keys(e.random))
	for _, original := range slots {
		for _, within := range slots {
			c := copyOf{original, within}
			if original != within && len(valuesOf(e.facts[original])[0]) >= minWord && c.holds(e.facts) &&
				!slices.ContainsFunc(twins, func(twin map[string][]fact) bool { return !c.holds(twin) }) {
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
