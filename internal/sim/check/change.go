package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A change is how one object differs from before.
type change struct {
	summary string // without values
	detail  string
	where   string // the kind and the first field
	facts   []fact // one for each place that changed, if the object stayed
}

func (c change) exists() bool { return c.detail != "" }

// changeOf returns the zero change if the facts are the same.
func changeOf(before, after []fact, isObject bool) change {
	switch {
	case slices.Equal(before, after):
		return change{}
	case isObject && len(before) == 0:
		return change{summary: "created", detail: "  " + after[0].object + " is created", where: after[0].kind()}
	case isObject && len(after) == 0:
		return change{summary: "gone", detail: "  " + before[0].object + " is deleted", where: before[0].kind()}
	}
	var paths, details []string
	var facts []fact
	was, is := groupBy(before, fact.place), groupBy(after, fact.place)
	for _, place := range sortedKeys(was, is) {
		if slices.Equal(valuesOf(was[place]), valuesOf(is[place])) {
			continue
		}
		f := slices.Concat(was[place], is[place])[0]
		facts = append(facts, f)
		field, _, _ := strings.Cut(f.path, "[")
		if !isObject {
			field = f.object
		}
		if !slices.Contains(paths, field) {
			paths = append(paths, field)
		}
		details = append(details, fmt.Sprintf("%s was %s and is %s", place, show(was[place]), show(is[place])))
	}
	if len(paths) == 0 {
		return change{}
	}
	where := facts[0].object
	if isObject {
		where = facts[0].kind() + " " + paths[0]
	}
	return change{some(paths, 3, ", "), bullets(details), where, facts}
}

func bullets(items []string) string { return "  " + some(items, 5, "\n  ") }

func (f fact) place() string { return strings.TrimSuffix(f.object+": "+f.path, ": ") }

func groupBy(facts []fact, key func(fact) string) map[string][]fact {
	groups := make(map[string][]fact, len(facts))
	for _, f := range facts {
		k := key(f)
		groups[k] = append(groups[k], f)
	}
	return groups
}

func sortedKeys(a, b map[string][]fact) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func valuesOf(facts []fact) []string {
	values := make([]string, len(facts))
	for i, f := range facts {
		values[i] = f.value
	}
	slices.Sort(values)
	return values
}

func show(facts []fact) string {
	if len(facts) == 0 {
		return "unset"
	}
	shown := make([]string, len(facts))
	for i, f := range facts {
		shown[i] = f.shown()
	}
	slices.Sort(shown)
	return some(shown, 3, ", ")
}
