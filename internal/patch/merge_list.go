package patch

import (
	"reflect"
	"slices"
)

// list merges a list item by item.
//
// Our items are followed even by their likeness, since a wrong guess there can only
// misplace a field that the Go type lacks. Theirs have to be recognized for certain,
// or our change could land on the wrong item. So an item without a key that they
// changed counts as one removed and another added, and is a conflict if we changed it too.
func (m *merger) list(before, after, seen, stored []any, s shape) []any {
	ours, theirs := follow(before, after), recognize(before, seen)
	inAfter, inSeen := invert(ours, len(before)), invert(theirs, len(before))
	twins := findTwins(after, seen, func(i int) bool { return ours[i] < 0 || inSeen[ours[i]] < 0 }, theirs)

	// An item's ID is its index in items: first those of seen, then those that only we have.
	items := slices.Clone(s.align(stored, seen))
	var ourOrder []int
	for i, item := range after {
		switch from, twin := ours[i], twins[i]; {
		case from >= 0 && inSeen[from] >= 0:
			id := inSeen[from]
			m.usedStored = m.usedStored || allAre[Object](item) || allAre[[]any](item)
			items[id] = m.value(before[from], item, seen[id], items[id], s.item())
			ourOrder = append(ourOrder, id)
		case from >= 0 && reflect.DeepEqual(before[from], item): // only they removed or changed it
		case twin >= 0:
			if !reflect.DeepEqual(item, seen[twin]) {
				m.clash()
				items[twin] = m.value(nil, item, seen[twin], items[twin], s.item())
			}
			ourOrder = append(ourOrder, twin)
		default:
			if from >= 0 {
				m.clash()
			}
			ourOrder, items = append(ourOrder, len(items)), append(items, item)
		}
	}

	var theirOrder []int
	addedWithoutKey := false
	for id, from := range theirs {
		if from < 0 || inAfter[from] >= 0 {
			theirOrder = append(theirOrder, id)
			addedWithoutKey = addedWithoutKey || from < 0 && identityOf(seen[id]) == ""
		} else if !reflect.DeepEqual(before[from], seen[id]) { // we removed what they changed
			m.clash()
		}
	}
	for from := range before {
		if addedWithoutKey && inAfter[from] < 0 && inSeen[from] < 0 { // or may have
			m.clash()
		}
	}

	switch weMoved, theyMoved := isReordered(ours), isReordered(theirs); {
	case weMoved && theyMoved:
		m.clash()
	case theyMoved:
		ourOrder, theirOrder = theirOrder, ourOrder
	}
	return interleave(items, ourOrder, theirOrder)
}

// findTwins returns, for each item of after that isNew, the index of the same item among those that they added, or -1.
func findTwins(after, seen []any, isNew func(i int) bool, theirs []int) []int {
	var ourItems, theirItems []any
	var ourIndexes, theirIndexes []int
	for i, from := range theirs {
		if from < 0 {
			theirItems, theirIndexes = append(theirItems, seen[i]), append(theirIndexes, i)
		}
	}
	for i, item := range after {
		if len(theirItems) > 0 && isNew(i) {
			ourItems, ourIndexes = append(ourItems, item), append(ourIndexes, i)
		}
	}
	twins := none(len(after))
	for i, twin := range recognize(theirItems, ourItems) {
		if twin >= 0 {
			twins[ourIndexes[i]] = theirIndexes[twin]
		}
	}
	return twins
}

// interleave returns the items whose IDs are in order. Each ID that only others has
// comes before the next one there that both have, or else last.
func interleave(items []any, order, others []int) []any {
	place := invert(order, len(items))
	leading := make([][]any, len(order))
	var pending []any
	for _, id := range others {
		if place[id] < 0 {
			pending = append(pending, items[id])
		} else {
			leading[place[id]], pending = pending, nil
		}
	}
	result := make([]any, 0, len(items))
	for i, id := range order {
		result = append(append(result, leading[i]...), items[id])
	}
	return append(result, pending...)
}

// invert returns, for each of n values, its index in indexes, or -1.
func invert(indexes []int, n int) []int {
	inverse := none(n)
	for i, index := range indexes {
		if index >= 0 {
			inverse[index] = i
		}
	}
	return inverse
}

func isReordered(from []int) bool {
	return !slices.IsSorted(slices.DeleteFunc(slices.Clone(from), func(i int) bool { return i < 0 }))
}

func none(n int) []int { return slices.Repeat([]int{-1}, n) }
