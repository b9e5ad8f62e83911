package patch

import (
	"maps"
	"reflect"
	"slices"
)

// Replay repeats on original the edit that turned before into after, where before
// is original as a Go type saw it. The result has that edit and no other change: it
// keeps what the type does not know or spells differently, and gains none of its
// zero values. Unlike [Rebase], it can rely on list items being in the same places.
func Replay(before, after, original Object) Object {
	result := Object{}
	maps.Copy(result, original)
	for name := range before {
		if _, kept := after[name]; !kept {
			delete(result, name)
		}
	}
	for name, value := range after {
		if old, had := before[name]; !had || !reflect.DeepEqual(old, value) {
			result[name] = replayValue(old, value, original[name])
		}
	}
	return result
}

func replayValue(before, after, original any) any {
	switch after := after.(type) {
	case Object:
		known, _ := before.(Object)
		whole, _ := original.(Object)
		return Replay(known, after, whole)
	case []any:
		known, _ := before.([]any)
		if whole, _ := original.([]any); len(whole) == len(known) {
			return replayList(known, after, whole)
		}
	}
	return after
}

func replayList(before, after, original []any) []any {
	result := slices.Clone(after)
	for i, from := range sources(before, after) {
		switch {
		case from < 0:
		case reflect.DeepEqual(before[from], after[i]):
			result[i] = original[from]
		default:
			result[i] = replayValue(before[from], after[i], original[from])
		}
	}
	return result
}

// sources returns, for each item of after, the index of the item of before that it was, or -1.
// An item is known by being unchanged, or else by its name, or else by being the most alike.
func sources(before, after []any) []int {
	from, taken := slices.Repeat([]int{-1}, len(after)), make([]bool, len(before))
	claim := func(j int, score func(old, item any) int) {
		best, bestScore := -1, -1
		for i := 0; i < len(after) && !taken[j]; i++ {
			if s := score(before[j], after[i]); from[i] < 0 && s > bestScore {
				best, bestScore = i, s
			}
		}
		if best >= 0 {
			from[best], taken[j] = j, true
		}
	}
	for j := range before {
		if j < len(after) && reflect.DeepEqual(before[j], after[j]) {
			from[j], taken[j] = j, true
		}
	}
	for _, score := range []func(old, item any) int{equality, likeness} {
		for j := range before {
			claim(j, score)
		}
	}
	return from
}

func equality(old, item any) int {
	if reflect.DeepEqual(old, item) {
		return 0
	}
	return -1
}

// likeness counts the fields that two items agree on. It is -1 if the old one has a name and the other another.
func likeness(old, item any) (fields int) {
	a, _ := old.(Object)
	b, _ := item.(Object)
	if name, _ := a["name"].(string); name != "" && b["name"] != name {
		return -1
	}
	for name, value := range a {
		if reflect.DeepEqual(value, b[name]) {
			fields++
		}
	}
	return fields
}
