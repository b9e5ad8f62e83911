package property

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
)

// This file judges a cluster at rest: all that is wanted is there, and all that is not has gone.

// unfinished returns the first thing that the operator has left undone, or nil.
func (m *model) unfinished() *line {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, o := range m.owners {
		if o.deletion != "" && !o.gone {
			return &line{text: fmt.Sprintf("A deletion never ends: %s's.", o)}
		}
		for _, controller := range controllers() {
			if o.isManagedBy(controller) {
				o.tenures[controller].adrift = false
			}
		}
	}
	for _, o := range m.owners {
		for _, controller := range controllers() {
			if problem := m.neglected(o, controller); problem != nil {
				return problem
			}
		}
	}
	for _, at := range sortedRefs(m.objects) {
		if r := m.objects[at]; r.holder != nil {
			if why := r.whyItGoes(); why != "" {
				return &line{at, fmt.Sprintf("A child or key has leaked, though %s: %s of %s, with keys %v.", why, at, r.holder, r.keys(r.stored))}
			}
		}
	}
	return nil
}

func sortedRefs[V any](m map[ref]V) []ref {
	return slices.SortedFunc(maps.Keys(m), func(a, b ref) int {
		return cmp.Or(cmp.Compare(a.String(), b.String()), cmp.Compare(a.namespace, b.namespace))
	})
}

func (o *owner) isManagedBy(controller string) bool {
	return o.deletion == "" && !o.plans[controller].Unmanaged
}

// neglected returns what one controller still owes one owner, or nil.
func (m *model) neglected(o *owner, controller string) *line {
	t := o.tenures[controller]
	switch managed := o.isManagedBy(controller); {
	case !managed && t.token != "":
		return &line{text: fmt.Sprintf("An outside resource has leaked: %s's, for %s.", controller, o)}
	case !managed:
		return nil
	case t.latest == nil:
		return &line{text: fmt.Sprintf("A parent has had no pass: %s, from %s.", o, controller)}
	}
	for _, at := range sortedRefs(t.latest.results) {
		err, r := t.latest.results[at], m.objects[at]
		switch reason := settle.ReasonOf(err); {
		case err == nil && (r == nil || r.holder != o || !r.has(controller)):
			return &line{at, fmt.Sprintf("Ensure returned nil for a child that is missing, another's, or without its key: %s's, for %s of %s.", controller, at, o)}
		case err != nil && (reason != "NotOwned" && reason != "OwnedByAnother" || r == nil || r.isDueTo(o, controller)):
			return &line{at, fmt.Sprintf("Ensure goes on refusing a child that is due to it, with %s: %s's, for %s of %s: %v", reason, controller, at, o, err)}
		}
	}
	return nil
}

// isHandedOver reports whether the child has been left, whole, to somebody else who owned it too.
func (r *record) isHandedOver() bool {
	return r.everShared && metav1.GetControllerOf(r.stored) == nil && r.stored.GetLabels()[ownerLabel] == ""
}

// isDueTo reports whether a controller that asks for the object on behalf of o must get it.
func (r *record) isDueTo(o *owner, controller string) bool {
	switch {
	case r.holder == nil || r.holder.name != o.name || r.isHandedOver():
		return false
	case r.has(controller): // it made the child, for this parent or a former one of the name
		return true
	}
	return r.holder == o && !r.everShared && !r.isAdrift() && len(r.inherited) == 0
}

// whyItGoes returns why the child, or a key of it, should be gone by now, if it should.
func (r *record) whyItGoes() string {
	keys, o := r.keys(r.stored), r.holder
	switch {
	case slices.ContainsFunc(r.retainedBy, func(controller string) bool {
		return slices.Contains(keys, controller) || o.tenures[controller].tried[r.at]
	}):
		return ""
	case o.deletion == metav1.DeletePropagationOrphan, r.isHandedOver():
		return ""
	case o.gone && !r.everShared && !r.isAdrift() && len(r.inherited) == 0:
		return "its parent is gone"
	case len(keys) == 0 && !r.everShared:
		return "every controller has withdrawn from it"
	}
	for _, controller := range keys {
		if latest := o.tenures[controller].latest; o.isManagedBy(controller) && !r.inherited[controller] && latest.allows == pruneAll && latest.drops(r.at) {
			return "a whole pass pruned without ensuring it"
		}
	}
	return ""
}
