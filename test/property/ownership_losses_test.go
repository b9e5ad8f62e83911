package property

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/simulator"
)

// This file judges each stored change: nothing may go, or change hands, without a reason.

const (
	// user is who the story writes as.
	user = "user"
	// ownerLabel names the owner of a child that has no reference to it.
	ownerLabel = "settle-k8s.github.io/owner-uid"
	// coOwner is the name of an object of the user's that some children refer to as well.
	coOwner = "co-owner"
)

func (m *model) committed(c simulator.Commit) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c.Object.GetKind() != "Event" {
		m.activity++
	}
	if c.Object.GroupVersionKind() == parents().GroupVersionKind {
		m.parentChanged(c)
	}
	for _, r := range childResources() {
		if c.Object.GroupVersionKind() == r.GroupVersionKind {
			m.objectChanged(ref{r, c.Object.GetNamespace(), c.Object.GetName()}, c)
		}
	}
}

func (m *model) parentChanged(c simulator.Commit) {
	serial, _, _ := unstructured.NestedInt64(c.Object.Object, "spec", "serial")
	o := m.owners[serial-1]
	if m.byUID[c.Object.GetUID()] = o; c.Verb == "delete" && !m.restoring {
		o.gone = true
		m.tellLocked(ref{}, "%s is gone", o)
	}
}

func (m *model) objectChanged(at ref, c simulator.Commit) {
	r := m.objects[at]
	if r == nil {
		r = &record{at: at, stored: at.object(), inherited: map[string]bool{}}
		m.objects[at] = r
	}
	if c.FieldManager != user {
		m.tellLocked(at, "%s: %s %s, keys %v, owner %v", c.FieldManager, c.Verb, at, r.keys(c.Object), m.ownerIn(c.Object))
		m.judge(r, c)
	}
	r.stored, r.everShared = c.Object, r.everShared || isCoOwned(c.Object)
	if c.Verb == "delete" && (!m.restoring || c.FieldManager != user) {
		delete(m.objects, at)
	}
}

// ownerIn returns whose obj says that it is, or nil.
func (m *model) ownerIn(obj *unstructured.Unstructured) *owner {
	if controller := metav1.GetControllerOf(obj); controller != nil {
		return m.byUID[controller.UID]
	}
	return m.byUID[types.UID(obj.GetLabels()[ownerLabel])]
}

func isCoOwned(obj *unstructured.Unstructured) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.Name == coOwner })
}

// judge looks at a change that the operator or the garbage collector has made.
func (m *model) judge(r *record, c simulator.Commit) {
	named := m.ownerIn(c.Object)
	switch {
	case c.Verb == "create":
		m.created(r, c.Object, named)
	case r.holder == nil:
		m.failLocked(r.at, "An object that is nobody's child was changed or deleted: %s.", r.at)
	case r.stored.GetDeletionTimestamp() != nil: // its deletion has been judged
	case c.Verb == "delete" || c.Object.GetDeletionTimestamp() != nil:
		if why := m.whyItStays(r); why != "" {
			m.failLocked(r.at, "A child was deleted, though %s: %s of %s.", why, r.at, r.holder)
		}
	default:
		if named != nil && named != r.holder {
			m.changeHands(r, named)
		}
		for _, controller := range r.keys(r.stored) {
			if slices.Contains(r.keys(c.Object), controller) {
				continue
			}
			if why := m.whyKeyStays(r, controller); why != "" && !r.inherited[controller] {
				m.failLocked(r.at, "A key was removed, though %s: %s's, from %s of %s.", why, controller, r.at, r.holder)
			}
			delete(r.inherited, controller)
		}
	}
}

func (m *model) created(r *record, obj *unstructured.Unstructured, holder *owner) {
	if holder == nil {
		m.failLocked(r.at, "A child was created with no owner: %s.", r.at)
		return
	}
	r.holder, r.late = holder, holder.deletion != ""
	r.retainedBy = slotNamed(strings.TrimPrefix(r.at.name, holder.name+"-")).retainedBy
	r.retained = slices.ContainsFunc(r.keys(obj), func(controller string) bool { return slices.Contains(r.retainedBy, controller) })
}

func (m *model) changeHands(r *record, to *owner) {
	from := r.holder
	asked := slices.ContainsFunc(controllers(), func(controller string) bool { return to.tenures[controller].tried[r.at] })
	switch {
	case to.name != from.name || !from.gone:
		m.failLocked(r.at, "A child went to another parent: %s of %s, to %s.", r.at, from, to)
	case from.deletion == metav1.DeletePropagationOrphan && !asked && !r.retained && !r.late && !r.isAdrift():
		m.failLocked(r.at, "An orphan went to a later parent that never ensured it: %s of %s, to %s.", r.at, from, to)
	}
	r.holder, r.late = to, to.deletion != ""
	for _, controller := range r.keys(r.stored) {
		r.inherited[controller] = true
	}
}

// whyItStays returns what forbids deleting a child, if anything does.
func (m *model) whyItStays(r *record) (why string) {
	switch {
	case r.retained:
		return "it is retained"
	case isCoOwned(r.stored):
		return "it has somebody else's owner reference"
	case r.everShared && len(r.keys(r.stored)) == 0:
		return "every controller has withdrawn from it"
	}
	givenUp := false
	for _, controller := range r.keys(r.stored) {
		reason := m.whyKeyStays(r, controller)
		if reason != "" && !r.inherited[controller] {
			return reason
		}
		if givenUp = givenUp || reason == ""; reason != "" {
			why = reason
		}
	}
	if givenUp {
		return ""
	}
	return why
}

// whyKeyStays returns what forbids taking one controller's key from a child, if anything does.
func (m *model) whyKeyStays(r *record, controller string) string {
	t := r.holder.tenures[controller]
	switch deletion := r.holder.deletion; {
	case r.retained && slices.Contains(r.retainedBy, controller):
		return "it is retained"
	case t.latest.drops(r.at):
		return ""
	case deletion == metav1.DeletePropagationOrphan && !r.late:
		return "it was orphaned"
	case deletion != "" && r.at.isFar() && m.finalizes[controller] && !t.finalized:
		return "its controller's Finalize has yet to return"
	case deletion != "":
		return ""
	case t.latest == nil:
		return "its controller has had no pass"
	}
	if _, tried := t.latest.results[r.at]; tried {
		return "a controller still ensures it"
	}
	return "its controller's pass did not get to know what it wants"
}
