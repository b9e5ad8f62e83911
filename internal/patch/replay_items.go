package patch

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
)

// maxPairs bounds the comparisons among items, which a webhook's caller is waiting for.
// Where there would be more, each item is compared only with those near it.
const maxPairs = 1 << 16

// sources returns, for each item of after, the index of the item of before that it was, or -1.
// An item is known by being unchanged, or else by its name, or else by being the most alike.
func sources(before, after []any) []int {
	m := matching{before: before, after: after, from: slices.Repeat([]int{-1}, len(after)), taken: make([]bool, len(before))}
	m.matchBy(func(item any) string {
		text, _ := json.Marshal(item) // it was decoded from JSON
		return string(text)
	})
	m.matchBy(nameOf)
	olds, news := m.unmatched()
	m.match(slices.DeleteFunc(olds, func(i int) bool { return nameOf(before[i]) != "" }), news)
	return m.from
}

// A matching pairs the items of a list before and after an edit.
type matching struct {
	before, after []any
	from          []int  // by index in after
	taken         []bool // by index in before
}

func (m *matching) unmatched() (olds, news []int) {
	for i, taken := range m.taken {
		if !taken {
			olds = append(olds, i)
		}
	}
	for i, from := range m.from {
		if from < 0 {
			news = append(news, i)
		}
	}
	return olds, news
}

// matchBy pairs items that have the same key, unless it is empty.
func (m *matching) matchBy(key func(item any) string) {
	group := func(items []any, indexes []int) map[string][]int {
		groups := map[string][]int{}
		for _, i := range indexes {
			if k := key(items[i]); k != "" {
				groups[k] = append(groups[k], i)
			}
		}
		return groups
	}
	olds, news := m.unmatched()
	candidates := group(m.after, news)
	for k, olds := range group(m.before, olds) {
		m.match(olds, candidates[k])
	}
}

// match pairs the most alike first, so that a removed item does not take the place of an edited one.
// Equally alike items keep their order if all can be paired, and otherwise their places.
func (m *matching) match(olds, news []int) {
	type pair struct{ old, new, likeness, distance int }
	var pairs []pair
	reach := max(maxPairs/max(len(olds), 1), 4)
	for rank, old := range olds {
		centre := rank
		if len(olds) != len(news) {
			centre, _ = slices.BinarySearch(news, old)
		}
		for at := max(centre-reach, 0); at < min(centre+reach, len(news)); at++ {
			distance := news[at] - old
			if len(olds) == len(news) {
				distance = at - rank
			}
			pairs = append(pairs, pair{old, news[at], likeness(m.before[old], m.after[news[at]]), max(distance, -distance)})
		}
	}
	slices.SortFunc(pairs, func(a, b pair) int {
		return cmp.Or(b.likeness-a.likeness, a.distance-b.distance, a.old-b.old, a.new-b.new)
	})
	for _, p := range pairs {
		if !m.taken[p.old] && m.from[p.new] < 0 {
			m.taken[p.old], m.from[p.new] = true, p.old
		}
	}
}

func nameOf(item any) string {
	object, _ := item.(Object)
	name, _ := object["name"].(string)
	return name
}

// likeness counts the fields that two items agree on, at any depth.
func likeness(old, item any) (fields int) {
	a, _ := old.(Object)
	b, _ := item.(Object)
	for name, value := range a {
		if _, nested := value.(Object); nested {
			fields += likeness(value, b[name])
		} else if reflect.DeepEqual(value, b[name]) {
			fields++
		}
	}
	return fields
}
