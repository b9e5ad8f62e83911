package property

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// revisions is the kind of the witnesses that the runtime keeps beside a parent.
func revisions() resource { return resourceOf("apps/v1", "ControllerRevision", "controllerrevisions") }

type backedUp struct {
	at  ref
	obj *unstructured.Unstructured
}

// restore wipes the cluster and brings it back as Velero does: with new UIDs, no
// owner references and no status, but with labels, annotations and managedFields.
func (c *ownershipCase) restore() {
	c.rest()
	c.stopOperator()
	c.tell("the operator goes down, and the cluster is backed up and wiped")
	c.tally.add("restore")
	c.model.locked(func() {
		c.model.restoring = true
		for _, o := range c.model.owners {
			for _, t := range o.tenures {
				t.adrift = t.adrift || !o.gone
			}
		}
	})
	others, owners := c.backUp(append(childResources(), revisions())...), c.backUp(parents())
	for _, b := range slices.Concat(owners, others) {
		if len(b.obj.GetFinalizers()) > 0 {
			c.patch(b.at, object{"metadata": object{"finalizers": nil}})
		}
		c.delete(b.at, metav1.DeletePropagationBackground)
	}

	if c.chance(50) {
		c.fuse.light(c.between(1, 10), pick(c.dice, crashBefore, crashAfter))
	}
	if c.chance(30) {
		c.startOperator()
		c.wait(time.Second)
	}
	c.bringBack(others)
	c.tell("all but the parents are restored")
	c.wait(time.Second)
	c.bringBack(owners)
	c.tell("the parents are restored")
	c.model.locked(func() { c.model.restoring = false })
	if c.chance(50) {
		c.changeChildren()
	}
	c.rest()
}

func (c *ownershipCase) backUp(resources ...resource) (backup []backedUp) {
	for _, r := range resources {
		list, err := c.user.Resource(r.path()).List(c.Context(), metav1.ListOptions{})
		c.ok(err)
		for _, obj := range list.Items {
			backup = append(backup, backedUp{ref{r, obj.GetNamespace(), obj.GetName()}, &obj})
		}
	}
	return backup
}

func (c *ownershipCase) bringBack(backup []backedUp) {
	for _, b := range backup {
		c.create(b.at, portable(b.obj, b.at))
		if managed := b.obj.GetManagedFields(); len(managed) > 0 { // a create gives every field to its sender
			c.patch(b.at, object{"metadata": object{"managedFields": managed}})
		}
	}
}
