package standins

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

// collectGarbage deletes what has lost its owners, and carries out orphan and foreground deletion.
func (c *Controllers) collectGarbage() {
	all := c.registry.All()
	dependents := byOwner(all)
	for _, e := range all {
		if e.Object.GetDeletionTimestamp() == nil {
			c.checkOwners(e, dependents[e.Object.GetUID()])
		}
	}
	for _, e := range all {
		uid := e.Object.GetUID()
		switch {
		case awaits(e.Object, metav1.FinalizerOrphanDependents):
			for _, dependent := range dependents[uid] {
				c.disown(dependent, uid)
			}
			c.release(e, metav1.FinalizerOrphanDependents)
		case awaits(e.Object, metav1.FinalizerDeleteDependents):
			if !slices.ContainsFunc(dependents[uid], func(d registry.Entry) bool { return blocks(d.Object, uid) }) {
				c.release(e, metav1.FinalizerDeleteDependents)
			}
		}
	}
}

func byOwner(all []registry.Entry) map[types.UID][]registry.Entry {
	dependents := map[types.UID][]registry.Entry{}
	for _, e := range all {
		for _, ref := range e.Object.GetOwnerReferences() {
			dependents[ref.UID] = append(dependents[ref.UID], e)
		}
	}
	return dependents
}

func awaits(obj kinds.Object, finalizer string) bool {
	return obj.GetDeletionTimestamp() != nil && slices.Contains(obj.GetFinalizers(), finalizer)
}

func blocks(dependent kinds.Object, owner types.UID) bool {
	return slices.ContainsFunc(dependent.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return ref.UID == owner && ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion
	})
}

func (c *Controllers) checkOwners(e registry.Entry, dependents []registry.Entry) {
	var lost []types.UID
	var awaited bool
	refs := e.Object.GetOwnerReferences()
	for _, ref := range refs {
		switch owner, knowable := c.owner(e.Object, ref); {
		case !knowable:
			return
		case owner == nil:
			lost = append(lost, ref.UID)
		case awaits(owner, metav1.FinalizerDeleteDependents):
			lost, awaited = append(lost, ref.UID), true
		}
	}
	switch finalizers := e.Object.GetFinalizers(); {
	case len(lost) == 0:
	case len(lost) < len(refs):
		c.disown(e, lost...)
	case awaited && len(dependents) > 0:
		if slices.ContainsFunc(dependents, func(d registry.Entry) bool { return awaits(d.Object, metav1.FinalizerDeleteDependents) }) {
			c.unblockOwners(e) // there may be a cycle, which would wait for ever
		}
		c.remove(e.Kind, e.Object, metav1.DeletePropagationForeground)
	case slices.Contains(finalizers, metav1.FinalizerOrphanDependents):
		c.remove(e.Kind, e.Object, metav1.DeletePropagationOrphan)
	case slices.Contains(finalizers, metav1.FinalizerDeleteDependents):
		c.remove(e.Kind, e.Object, metav1.DeletePropagationForeground)
	default:
		c.remove(e.Kind, e.Object, metav1.DeletePropagationBackground)
	}
}

// owner returns what ref points at, or nil. That is not knowable if the kind is
// not served, or is namespaced while the dependent is not.
func (c *Controllers) owner(dependent kinds.Object, ref metav1.OwnerReference) (owner kinds.Object, knowable bool) {
	gvk := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	k := c.registry.Find(func(k *kinds.Kind) bool { return k.GroupVersionKind == gvk })
	key := types.NamespacedName{Namespace: dependent.GetNamespace(), Name: ref.Name}
	switch {
	case k == nil:
		return nil, false
	case k.Is(kinds.ClusterScoped):
		key.Namespace = ""
	case key.Namespace == "":
		return nil, false
	}
	if owner = c.registry.Stored(k, key); owner == nil || owner.GetUID() != ref.UID {
		return nil, true
	}
	return owner, true
}

func (c *Controllers) disown(e registry.Entry, owners ...types.UID) {
	change(c, toObject(e.Kind), e.Object, func(obj kinds.Object) { obj.SetOwnerReferences(without(obj.GetOwnerReferences(), owners...)) })
}

func (c *Controllers) unblockOwners(e registry.Entry) {
	change(c, toObject(e.Kind), e.Object, func(obj kinds.Object) {
		refs := obj.GetOwnerReferences()
		for i, ref := range refs {
			if ref.BlockOwnerDeletion != nil {
				refs[i].BlockOwnerDeletion = new(false)
			}
		}
		obj.SetOwnerReferences(refs)
	})
}

func (c *Controllers) release(e registry.Entry, finalizer string) {
	change(c, toObject(e.Kind), e.Object, func(obj kinds.Object) {
		obj.SetFinalizers(nilIfEmpty(slices.DeleteFunc(obj.GetFinalizers(), func(f string) bool { return f == finalizer })))
	})
}

func nilIfEmpty[T any](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	return list
}
