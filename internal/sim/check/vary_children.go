package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A drift is somebody else's change to a child.
type drift struct {
	stage int
	child string // masked
	what  string // "deleted", or "edited in data.port"
	// alter returns the child as it is to be, or nil to delete it.
	alter      func(*unstructured.Unstructured) *unstructured.Unstructured
	isRepaired func(before, now snapshot) bool
	// managed says that the scenario shows that the controllers keep this up, and do not only set it once.
	managed bool
}

// childDeletions deletes each child after the stage in which it was made.
func (p planner) childDeletions() (all []*detour) {
	p.eachNewChild(func(n int, at ref, child string) {
		all = append(all, p.drifting(drift{
			stage: n, child: child, what: "deleted", managed: true,
			alter: func(*unstructured.Unstructured) *unstructured.Unstructured { return nil },
			isRepaired: func(before, now snapshot) bool {
				return len(p.named(now, child)) >= len(p.named(before, child))
			},
		}, at))
	})
	return all
}

// childEdits changes one value of each child: one that follows the scenario's steps, if there is any.
func (p planner) childEdits() (all []*detour) {
	p.eachNewChild(func(n int, at ref, child string) {
		leaves := editable(p.stages[n].objects[at])
		if at.Kind == "Secret" || at.Kind == "Pod" || len(leaves) == 0 {
			return
		}
		slot := func(l leaf) string { return p.base.slot(fact{object: at.String(), path: l.path}) }
		chosen := slices.IndexFunc(leaves, func(l leaf) bool { return p.followsSteps(slot(l)) })
		edited := leaves[max(chosen, 0)]
		if p.base.random[slot(edited)] || p.base.states[n].facts[slot(edited)] == nil { // or it is ignored
			return
		}
		all = append(all, p.drifting(drift{
			stage: n, child: child, what: "edited in " + edited.path, managed: chosen >= 0,
			alter: func(obj *unstructured.Unstructured) *unstructured.Unstructured {
				obj = obj.DeepCopy()
				for _, l := range editable(obj) {
					if l.path == edited.path {
						l.change()
					}
				}
				return obj
			},
			isRepaired: func(before, now snapshot) bool {
				return slices.Equal(valuesOf(groupBy(before.state, p.base.slot)[slot(edited)]), valuesOf(groupBy(now.state, p.base.slot)[slot(edited)]))
			},
		}, at))
	})
	return all
}

// followsSteps reports whether a slot went from one value to another in the clean run.
func (p planner) followsSteps(slot string) bool {
	values := map[string]bool{}
	for _, e := range p.base.states {
		if facts := e.facts[slot]; len(facts) == 1 {
			values[facts[0].value] = true
		}
	}
	return len(values) > 1 && !p.base.random[slot]
}

// eachNewChild visits a child of each masked name, in the stage in which the controllers were first seen to make it.
func (p planner) eachNewChild(visit func(n int, at ref, masked string)) {
	seen := map[string]bool{}
	for n, st := range p.stages {
		for _, at := range st.refs() {
			name := p.base.mask(at.String())
			if !seen[name] && !st.opaque && st.made[at] && (isDerived(at, st.objects[at]) || isSecret(st.objects[at])) {
				visit(n, at, name)
			}
			seen[name] = true
		}
	}
}

// named returns the living objects that have a masked name.
func (p planner) named(s snapshot, masked string) []ref {
	return slices.DeleteFunc(s.refs(), func(at ref) bool {
		return p.base.mask(at.String()) != masked || s.objects[at].GetDeletionTimestamp() != nil
	})
}

// drifting judges a drift by two rules. What a restart repairs should have been repaired without
// one. And an owner that says that all is well must have the children that a fresh start gives it.
func (p planner) drifting(d drift, inClean ref) *detour {
	return &detour{
		id: fmt.Sprintf("%s %d", d.child, d.stage+1), words: fmt.Sprintf("%s %s after Settle %d", d.child, d.what, d.stage+1), stage: d.stage, mayNotSettle: true,
		play: func(r *Run) []snapshot {
			before := r.settle()
			children := p.named(before, d.child)
			if len(children) == 0 {
				return nil
			}
			r.noteFault("%s is %s", children[0], d.what)
			child := before.objects[children[0]]
			r.repeat(step{children[0], child, d.alter(child)})
			repaired := func(s snapshot) bool { return d.isRepaired(before, s) }
			if repaired(r.awaitState(repaired)) {
				return nil
			}
			if r.awaitQuiet(r.timing.poll); repaired(r.snapshot()) {
				return nil
			}
			r.restart()
			return []snapshot{before, r.awaitState(repaired)}
		},
		judge: func(seen []snapshot) problem {
			before, after := seen[0], seen[1]
			if d.isRepaired(before, after) {
				return newProblem("unwatched", d.child, "The controller does not notice that %s was %s, and repairs it only when it restarts. Have it watch that kind.", d.child, d.what)
			}
			st := p.stages[d.stage]
			_, owned := st.ownerOf(inClean)
			if !d.managed || !owned || !isDerived(inClean, st.objects[inClean]) || d.stage >= len(p.fresh) || !isUntroubled(after, before) {
				return problem{}
			}
			if fresh, ok := p.fresh[d.stage](); !ok || len(p.named(fresh, d.child)) == 0 {
				return problem{}
			}
			return newProblem("unrepaired", d.child, "%s was %s. The controller neither repairs that, even after a restart, nor reports it.", d.child, d.what)
		},
	}
}

// A leaf is a value in an object that can be changed without making the object invalid.
type leaf struct {
	path   string
	change func()
}

// editable returns the leaves of obj. Replica counts are not among them, since those are often left to others.
func editable(obj *unstructured.Unstructured) (leaves []leaf) {
	var walk func(path string, value any)
	walk = func(path string, value any) {
		if items, ok := value.([]any); ok {
			for i, item := range items {
				walk(fmt.Sprintf("%s[%d]", path, i), item)
			}
		}
		fields, _ := value.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			below := strings.TrimPrefix(path+"."+key, ".")
			text, isText := fields[key].(string)
			switch {
			case isText && (path == "data" || key == "image" || key == "value" && strings.Contains(path, ".env[") || path == "spec.selector" && obj.GetKind() == "Service"):
				leaves = append(leaves, leaf{below, func() { fields[key] = text + "x" }})
			case below != "status" && below != "metadata":
				walk(below, fields[key])
			}
		}
	}
	walk("", obj.Object)
	return leaves
}
