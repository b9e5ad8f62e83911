package patch

import (
	"cmp"
	"iter"
	"reflect"
	"slices"
)

// reach bounds the items that one item is compared with, which keeps the work linear in the list's size.
const reach = 8

// recognize returns, for each item of after, the index of the item of before that it
// certainly was, or -1. That is an item that is unchanged, or the only one with its key.
func recognize(before, after []any) []int { return newMatching(before, after).from }

// follow is recognize for an edit that may also have changed items without a key.
// Such an item is known by the values that set it apart, or else by its place.
func follow(before, after []any) []int {
	m := newMatching(before, after)
	if !slices.Contains(m.from, -1) || !slices.Contains(m.to, -1) {
		return m.from
	}
	m.oldLeaves, m.newLeaves = leavesOfEach(before), leavesOfEach(after)
	m.pairBest(m.distinctivePairs())
	for identity, g := range groupBy(m, byItem(before, identityOf), byItem(after, identityOf)) {
		if identity != "" {
			m.pairBest(m.nearPairs(g))
		}
	}
	m.pairBetweenNeighbors(slices.All)
	m.pairBetweenNeighbors(slices.Backward)
	return m.from
}

// identityOf returns what makes item the item that it is, if anything does: its name,
// its UID, or a condition's type. With another identity it is another item.
func identityOf(item any) string {
	object := as[Object](item)
	for _, field := range []string{"name", "uid", "type"} {
		if value := as[string](object[field]); value != "" && (field != "type" || object["status"] != nil) {
			return field + "=" + value
		}
	}
	return ""
}

// keyOf is identityOf, or else the type of an item that is no condition, which an edit may change.
func keyOf(item any) string { return cmp.Or(identityOf(item), as[string](as[Object](item)["type"])) }

// A matching pairs the items of a list before and after an edit.
type matching struct {
	before, after        []any
	to, from             []int    // the index in the other list, or -1, by index in before and in after
	oldLeaves, newLeaves [][]leaf // likewise by index; only for guessing
}

// newMatching pairs the items that can be recognized for certain.
func newMatching(before, after []any) *matching {
	m := &matching{before: before, after: after, to: none(len(before)), from: none(len(after))}
	if reflect.DeepEqual(before, after) {
		for i := range before {
			m.pair(i, i)
		}
		return m
	}
	for key, g := range groupBy(m, byItem(before, keyOf), byItem(after, keyOf)) {
		if key != "" && len(g.olds) == 1 && len(g.news) == 1 {
			m.pair(g.olds[0], g.news[0])
		}
	}
	for _, g := range groupBy(m, byItem(before, hashOf), byItem(after, hashOf)) {
		m.pairEqual(g)
	}
	return m
}

func (m *matching) pair(old, item int) { m.to[old], m.from[item] = item, old }

// A group holds indexes of unpaired items in before and in after, in order.
type group struct{ olds, news []int }

func groupBy[K comparable](m *matching, oldKey, newKey func(i int) K) map[K]group {
	groups := map[K]group{}
	for i, to := range m.to {
		if to < 0 {
			key := oldKey(i)
			groups[key] = group{append(groups[key].olds, i), nil}
		}
	}
	for i, from := range m.from {
		if from < 0 {
			key := newKey(i)
			groups[key] = group{groups[key].olds, append(groups[key].news, i)}
		}
	}
	return groups
}

func byItem[K any](items []any, key func(item any) K) func(int) K {
	return func(i int) K { return key(items[i]) }
}

// pairEqual pairs equal items. They keep their order if all can be paired, and otherwise their places.
func (m *matching) pairEqual(g group) {
	if len(g.olds) != len(g.news) {
		for _, old := range g.olds {
			if _, found := slices.BinarySearch(g.news, old); found {
				m.pair(old, old)
			}
		}
		g.olds = slices.DeleteFunc(g.olds, func(i int) bool { return m.to[i] >= 0 })
		g.news = slices.DeleteFunc(g.news, func(i int) bool { return m.from[i] >= 0 })
	}
	for i := range min(len(g.olds), len(g.news)) {
		m.pair(g.olds[i], g.news[i])
	}
}

// pairBetweenNeighbors pairs items that have the same paired item behind them in the order of walk.
func (m *matching) pairBetweenNeighbors(walk func([]int) iter.Seq2[int, int]) {
	oldNeighbor, newNeighbor := make([]int, len(m.to)), make([]int, len(m.from))
	last := -1
	for i, to := range walk(m.to) {
		if oldNeighbor[i] = last; to >= 0 {
			last = i
		}
	}
	last = -1
	for i, from := range walk(m.from) {
		if newNeighbor[i] = last; from >= 0 {
			last = from
		}
	}
	for _, g := range groupBy(m, func(i int) int { return oldNeighbor[i] }, func(i int) int { return newNeighbor[i] }) {
		g.olds = slices.DeleteFunc(g.olds, func(i int) bool { return identityOf(m.before[i]) != "" })
		m.pairBest(m.nearPairs(g))
	}
}

// A candidate is two items that may be the same.
type candidate struct {
	old, new int
	likeness float64
	distance int
}

func (m *matching) candidate(old, item, distance int) candidate {
	return candidate{old, item, likeness(m.oldLeaves[old], m.newLeaves[item]), max(distance, -distance)}
}

// pairBest pairs the most alike first, so that a removed item does not take the place of an edited one.
func (m *matching) pairBest(candidates []candidate) {
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.likeness, a.likeness), a.distance-b.distance, a.old-b.old, a.new-b.new)
	})
	for _, c := range candidates {
		if m.to[c.old] < 0 && m.from[c.new] < 0 {
			m.pair(c.old, c.new)
		}
	}
}

// nearPairs returns the items of g that have about the same rank in it.
func (m *matching) nearPairs(g group) (candidates []candidate) {
	for rank, old := range g.olds {
		for at := max(rank-reach, 0); at < min(rank+reach+1, len(g.news)); at++ {
			candidates = append(candidates, m.candidate(old, g.news[at], at-rank))
		}
	}
	return candidates
}

// distinctivePairs returns the unpaired items, however far apart, that share a trait which no other item of before has.
func (m *matching) distinctivePairs() (candidates []candidate) {
	// A value that the edit brought or removed says nothing about which item is which.
	inOld, inBoth := map[uint64]bool{}, map[uint64]bool{}
	for old, leaves := range m.oldLeaves {
		for _, l := range leaves {
			inOld[l.hash] = inOld[l.hash] || m.to[old] < 0
		}
	}
	for item, leaves := range m.newLeaves {
		for _, l := range leaves {
			inBoth[l.hash] = inBoth[l.hash] || m.from[item] < 0 && inOld[l.hash]
		}
	}

	holder := map[uint64]int{} // -1 for several
	for old, leaves := range m.oldLeaves {
		for _, trait := range traitsOf(leaves, inBoth) {
			if other, held := holder[trait]; !held {
				holder[trait] = old
			} else if other != old {
				holder[trait] = -1
			}
		}
	}
	for item, leaves := range m.newLeaves {
		var olds []int
		for _, trait := range traitsOf(leaves, inBoth) {
			old, held := holder[trait]
			if m.from[item] >= 0 || len(olds) == 2*reach {
				break
			}
			if !held || old < 0 || m.to[old] >= 0 || slices.Contains(olds, old) {
				continue
			}
			if identity := identityOf(m.before[old]); identity == "" || identity == identityOf(m.after[item]) {
				olds, candidates = append(olds, old), append(candidates, m.candidate(old, item, item-old))
			}
		}
	}
	return candidates
}
