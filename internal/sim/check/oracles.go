package check

import (
	"slices"
	"strings"
)

// between returns how got differs in what two references agree on. Where those
// disagree, the state depends on history, and anything is allowed.
func (p planner) between(got snapshot, first, second reference, there string) (d differences) {
	one, ok := first()
	if !ok || got.outcome != one.outcome {
		return d
	}
	if d = p.departures(got, one, one, there); len(d.lines) == 0 {
		return d
	}
	other, ok := second()
	if !ok || got.outcome != other.outcome {
		return differences{}
	}
	return p.departures(got, one, other, there)
}

func (p planner) departures(got, one, other snapshot, there string) (d differences) {
	b := p.base
	g, x, y := groupBy(got.state, b.slot), groupBy(one.state, b.slot), groupBy(other.state, b.slot)
	inG, inX, inY := b.objectsIn(g), b.objectsIn(x), b.objectsIn(y)

	// A kind, a list or a map in which the references differ may also have members that neither has.
	historic := map[string]bool{}
	for _, object := range sortedKeys(inX, inY) {
		if len(inX[object]) != len(inY[object]) {
			historic[slices.Concat(inX[object], inY[object])[0].kind()] = true
		}
	}
	for _, slot := range sortedKeys(x, y) {
		if !b.agree(slot, x[slot], y[slot]) {
			historic[b.container(slices.Concat(x[slot], y[slot])[0])] = true
		}
	}

	for _, object := range sortedKeys(inG, inX) {
		extra := len(inG[object]) > len(inX[object])
		if f := slices.Concat(inG[object], inX[object])[0]; len(inX[object]) == len(inY[object]) && !isRecord(f) && (!extra || !historic[f.kind()]) {
			b.compareCounts(&d, inG[object], inX[object], there)
		}
	}
	for _, slot := range sortedKeys(g, x) {
		f := slices.Concat(g[slot], x[slot])[0]
		object := b.mask(f.object)
		switch {
		case len(inG[object]) != len(inX[object]) || len(inX[object]) != len(inY[object]):
		case !b.agree(slot, x[slot], y[slot]) || len(x[slot]) == 0 && historic[b.container(f)]:
		case isRecord(f) || historyWord.MatchString(f.path) || strings.Contains(f.value, "(time)"):
		case !b.agree(slot, g[slot], x[slot]) && !slices.Equal(b.maskedValues(g[slot]), b.maskedValues(x[slot])):
			b.differ(&d, g[slot], x[slot], there)
		}
	}
	return d
}

func (b *baseline) agree(slot string, one, other []fact) bool {
	return len(one) == len(other) && (b.random[slot] || slices.Equal(valuesOf(one), valuesOf(other)))
}

func (b *baseline) maskedValues(facts []fact) []string {
	values := valuesOf(facts)
	for i, value := range values {
		values[i] = b.mask(value)
	}
	slices.Sort(values)
	return values
}

// container returns the slot of the outermost list that f is in, or else of its map.
func (b *baseline) container(f fact) string {
	end := strings.Index(f.path, "[")
	switch {
	case f.outside:
		end = 0
	case strings.HasPrefix(f.path, "metadata.") || strings.HasPrefix(f.path, "data."): // whose keys have dots
		end = strings.Index(f.path, ".")
	case end < 0:
		end = max(strings.LastIndex(f.path, "."), 0)
	}
	return b.slot(fact{object: f.object, path: f.path[:end]})
}

// rewound returns the harm that a restart on an old view did.
func (p planner) rewound(before, after snapshot) problem {
	var d differences
	for _, at := range before.refs() {
		holdsData := at.Kind == "PersistentVolumeClaim" || at.Kind == "Secret" || at.Kind == "StatefulSet"
		if now := after.objects[at]; holdsData && now != nil && (now.GetUID() != before.objects[at].GetUID() ||
			now.GetDeletionTimestamp() != nil && before.objects[at].GetDeletionTimestamp() == nil) {
			d.add(p.base, fact{object: at.String(), path: namePath}, "%s was deleted", at)
		}
	}
	if len(d.lines) == 0 && before.outcome == after.outcome {
		d = p.departures(after, before, before, "before the restart")
	}
	return d.problem("rewound").after("It acts on the past. Before a step that cannot be undone, read from the server or use a precondition.")
}

// leftBehind returns where some steps led from before to got, and failed to do what they do to a
// fresh start. It blames only what was as a fresh start has it before the steps, and then did not move.
func (p planner) leftBehind(steps []step, before, got snapshot, freshBefore, freshAfter reference) problem {
	was, ok := freshBefore()
	if !ok {
		return problem{}
	}
	fresh, ok := freshAfter()
	if !ok || !isUntroubled(got, fresh) || got.outcome != fresh.outcome || before.outcome != was.outcome {
		return problem{}
	}
	const there = "after a fresh start"
	var d differences
	b := p.base
	g, f, g0, f0 := groupBy(got.state, b.slot), groupBy(fresh.state, b.slot), groupBy(before.state, b.slot), groupBy(was.state, b.slot)
	unmoved := func(slot string) bool {
		return b.agree(slot, g[slot], g0[slot]) && b.agree(slot, g0[slot], f0[slot]) && !b.agree(slot, g[slot], f[slot])
	}
	derived := map[string]bool{} // the children that both have
	for _, s := range []snapshot{got, fresh} {
		for _, at := range s.refs() {
			name, slot := b.mask(at.String()), b.slot(fact{object: at.String(), path: namePath})
			if _, done := derived[name]; done || !s.made[at] || !isDerived(at, s.objects[at]) {
				continue
			}
			derived[name] = len(g[slot]) == len(f[slot]) && at.Kind != "Pod" && !p.keepsVersions(at, before, got)
			if unmoved(slot) && (len(g[slot]) < len(f[slot]) || p.isLeaked(at, steps, before, got, fresh)) {
				b.compareCounts(&d, g[slot], f[slot], there)
			}
		}
	}
	for _, slot := range sortedKeys(g, f) {
		first := slices.Concat(g[slot], f[slot])[0]
		if derived[b.mask(first.object)] && !b.random[slot] && unmoved(slot) && followsSpec(first, f[slot], steps) && !isPinned(g[slot], got, f, b) {
			b.differ(&d, g[slot], f[slot], there)
		}
	}
	return d.problem("left behind").after("The change is not carried out in full, and nothing says so.")
}

// keepsVersions reports whether the steps added a later version of an object, beside it.
func (p planner) keepsVersions(at ref, before, got snapshot) bool {
	return slices.ContainsFunc(got.refs(), func(other ref) bool {
		name := p.base.mask(other.String())
		return len(p.named(got, name)) > len(p.named(before, name)) && areVersions(name, p.base.mask(at.String()))
	})
}

// isLeaked reports whether a child that a fresh start does not make should have gone.
func (p planner) isLeaked(child ref, steps []step, before, got, fresh snapshot) bool {
	obj := got.objects[child]
	if obj == nil || p.keepsVersions(child, before, got) {
		return false
	}
	if owner, ok := got.ownerOf(child); ok {
		// With no children at all it may be paused, or waiting for something.
		return len(fresh.childrenOf(owner)) > 0 && !mayKeepChildren(got.objects[owner])
	}
	// What goes on running, or serving, under the name of an object that was deleted.
	runs := slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "CronJob", "Service"}, child.Kind)
	return runs && len(obj.GetOwnerReferences()) == 0 && slices.ContainsFunc(steps, func(s step) bool {
		return s.after == nil && got.objects[s.at] == nil && strings.Contains(child.Name, s.at.Name) && !mayKeepChildren(s.before)
	})
}

// followsSpec reports whether a field of a child can be expected to.
func followsSpec(f fact, fresh []fact, steps []step) bool {
	for _, fixed := range []string{"status.", "spec.selector.match", "spec.volumeClaimTemplates", "spec.serviceName", "spec.podManagementPolicy", "roleRef"} {
		if strings.HasPrefix(f.path, fixed) {
			return false
		}
	}
	if f.path != "spec.replicas" {
		return !historyWord.MatchString(f.path) && !historyWord.MatchString(f.value)
	}
	// A count is often left to an autoscaler, so a step must have asked for this one.
	return len(fresh) == 1 && slices.ContainsFunc(steps, func(s step) bool {
		old := objectFacts(s.at, s.before, false, "status", "metadata")
		return slices.ContainsFunc(objectFacts(s.at, s.after, false, "status", "metadata"), func(set fact) bool {
			return set.value == fresh[0].value && !slices.Contains(old, set)
		})
	})
}

// isPinned reports whether an owner's status holds the old value too, which shows that it is kept on purpose.
func isPinned(old []fact, got snapshot, fresh map[string][]fact, b *baseline) bool {
	return len(old) > 0 && slices.ContainsFunc(got.state, func(f fact) bool {
		return strings.HasPrefix(f.path, "status.") && len(f.value) > 1 && strings.Contains(old[0].value, f.value) &&
			!slices.Contains(valuesOf(fresh[b.slot(f)]), f.value)
	})
}
