package property

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/settle-k8s/settle/internal/sim/faults"
)

// step does one random thing. Some do nothing where they do not apply.
func (c *ownershipCase) step() {
	var steps []func()
	weigh := func(weight int, step func()) { steps = append(steps, slices.Repeat([]func(){step}, weight)...) }
	weigh(6, c.changeChildren)
	weigh(3, c.changeStyle)
	weigh(2, c.changeManages)
	weigh(2, c.flipSettings)
	weigh(3, c.createParent)
	weigh(3, c.deleteSomeParent)
	weigh(1, c.restore)
	weigh(2, c.takeOperatorDown)
	weigh(1, c.delayEvents)
	weigh(1, c.addCoOwner)
	weigh(1, c.copyChild)
	weigh(1, c.takeAName)
	weigh(1, c.deleteChild)
	if c.chance(35) {
		c.fuse.light(c.between(1, 6), pick(c.dice, crashBefore, crashAfter, crashAfter, serverError, lostReply))
	}
	pick(c.dice, steps...)()
}

func (c *ownershipCase) clientFor(at ref) dynamic.ResourceInterface {
	return c.user.Resource(at.path()).Namespace(at.namespace)
}

func (c *ownershipCase) get(at ref) *unstructured.Unstructured {
	obj, err := c.clientFor(at).Get(c.Context(), at.name, metav1.GetOptions{})
	c.ok(err)
	return obj
}

func (c *ownershipCase) create(at ref, obj *unstructured.Unstructured) {
	_, err := c.clientFor(at).Create(c.Context(), obj, metav1.CreateOptions{})
	c.ok(err)
}

func (c *ownershipCase) patch(at ref, body object) {
	_, err := c.clientFor(at).Patch(c.Context(), at.name, types.MergePatchType, []byte(encode(body)), metav1.PatchOptions{})
	c.ok(err)
}

func (c *ownershipCase) delete(at ref, policy metav1.DeletionPropagation) {
	c.ok(c.clientFor(at).Delete(c.Context(), at.name, metav1.DeleteOptions{PropagationPolicy: &policy}))
}

func (c *ownershipCase) exists(at ref) (found bool) {
	c.model.locked(func() { found = c.model.objects[at] != nil })
	return found
}

func (o *owner) at() ref { return ref{parents(), home, o.name} }

// living returns the parents whose deletion nobody has asked for.
func (c *ownershipCase) living() (owners []*owner) {
	c.model.locked(func() {
		owners = slices.DeleteFunc(slices.Clone(c.model.owners), func(o *owner) bool { return o.deletion != "" })
	})
	return owners
}

func (c *ownershipCase) someChildren() (names []string) {
	for _, s := range c.slots {
		if c.chance(45) {
			names = append(names, s.name)
		}
	}
	c.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names
}

func parentNames() []string { return []string{"ann", "bob", "cat"} }

// createParent prefers the name of a former parent. Some parents start as a copy of another's metadata.
func (c *ownershipCase) createParent() {
	free := parentNames()
	c.model.locked(func() {
		for _, o := range c.model.owners {
			if free = slices.DeleteFunc(free, func(name string) bool { return name == o.name }); o.gone {
				free = slices.Insert(free, 0, o.name)
			}
		}
	})
	if len(free) == 0 {
		return
	}
	plans := map[string]Plan{}
	for _, controller := range controllers() {
		plans[controller] = Plan{Children: c.someChildren()}
	}
	others := c.living()
	o := c.model.newOwner(free[0], plans)
	parent := o.at().object()
	parent.Object["spec"] = ParentSpec{Serial: o.serial, Plans: plans}
	c.tell("%s is created, with %s", o, encode(plans))
	if len(others) > 0 && c.chance(25) {
		original := c.get(pick(c.dice, others...).at())
		parent.SetAnnotations(original.GetAnnotations())
		parent.SetFinalizers(original.GetFinalizers())
		c.tell("it has a copy of %s's annotations and finalizers", original.GetName())
		c.tally.add("a parent is a copy")
	}
	c.create(o.at(), parent)
}

func (c *ownershipCase) changePlan(change func(*Plan) string) {
	owners := c.living()
	if len(owners) == 0 {
		return
	}
	o, controller := pick(c.dice, owners...), pick(c.dice, controllers()...)
	plan := o.plans[controller]
	c.tell("for %s, %s %s", o, controller, change(&plan))
	o.plans[controller] = plan
	c.patch(o.at(), object{"spec": object{"plans": object{controller: object{"unmanaged": plan.Unmanaged, "children": plan.Children, "style": plan.Style}}}})
}

func (c *ownershipCase) changeChildren() {
	c.changePlan(func(p *Plan) string {
		p.Children = c.someChildren()
		return fmt.Sprint("now wants ", p.Children)
	})
}

func (c *ownershipCase) changeStyle() {
	c.changePlan(func(p *Plan) string {
		p.Style = pick(c.dice, succeeds, succeeds, fails, waits, rollsOut, needsSettings, awaitsSettings, toleratesSettings)
		if c.chance(50) {
			p.Children = c.someChildren()
		}
		return fmt.Sprintf("now wants %v, with the style %q", p.Children, p.Style)
	})
}

func (c *ownershipCase) changeManages() {
	c.changePlan(func(p *Plan) string {
		p.Unmanaged = !p.Unmanaged
		c.tally.add("Manages changes its answer")
		return fmt.Sprint("has Manages return ", !p.Unmanaged)
	})
}

func (c *ownershipCase) flipSettings() {
	if c.exists(settings()) {
		c.tell("the settings are deleted")
		c.delete(settings(), metav1.DeletePropagationBackground)
	} else {
		c.tell("the settings are created")
		c.create(settings(), settings().object())
	}
}

func (c *ownershipCase) deleteSomeParent() {
	if owners := c.living(); len(owners) > 0 {
		c.deleteParent(pick(c.dice, owners...))
	}
}

func (c *ownershipCase) deleteParent(o *owner) {
	policy := pick(c.dice, metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan)
	c.tell("%s is deleted, with %s propagation", o, policy)
	c.tally.add(fmt.Sprintf("a parent is deleted: %s, operator down: %v", policy, c.process == nil))
	c.model.locked(func() { o.deletion = policy })
	c.delete(o.at(), policy)
}

func (c *ownershipCase) takeOperatorDown() {
	if c.process == nil {
		return
	}
	if c.chance(50) {
		c.process.crash()
	}
	c.tell("the operator goes down")
	c.stopOperator()
	pick(c.dice, c.deleteSomeParent, c.changeChildren)()
}

func (c *ownershipCase) delayEvents() {
	if r := pick(c.dice, append(childResources(), parents(), parents())...); c.process != nil {
		c.tell("until the operator's next start, its events of %s come 2 s late", r.plural)
		c.process.traffic.Always(faults.Match{Resource: r.plural}, faults.DelayEvents(2*time.Second))
	}
}

// withChild calls do for some child that exists, if one does.
func (c *ownershipCase) withChild(do func(at ref)) {
	var children []ref
	c.model.locked(func() {
		children = slices.DeleteFunc(sortedRefs(c.model.objects), func(at ref) bool { return c.model.objects[at].holder == nil })
	})
	if len(children) > 0 {
		do(pick(c.dice, children...))
	}
}

func (c *ownershipCase) addCoOwner() {
	c.withChild(func(at ref) {
		child, other := c.get(at), ref{roles(), "", coOwner} // at cluster scope, so that any child can refer to it
		if isCoOwned(child) {
			return
		}
		if !c.exists(other) {
			c.create(other, other.object())
		}
		c.model.tell(at, "somebody adds an owner reference to %s", at)
		c.tally.add("a child gets another owner reference")
		reference := metav1.OwnerReference{APIVersion: rbacV1, Kind: other.Kind, Name: coOwner, UID: c.get(other).GetUID()}
		c.patch(at, object{"metadata": object{"ownerReferences": append(child.GetOwnerReferences(), reference)}})
	})
}

// copyChild does as a replicator does, which takes labels and annotations along.
func (c *ownershipCase) copyChild() {
	c.withChild(func(at ref) {
		to := ref{at.resource, at.namespace, at.name + "-copy"}
		if at.namespace != "" && c.chance(50) {
			to.namespace, to.name = "kube-system", at.name
		}
		if !c.exists(to) {
			c.model.tell(to, "somebody copies %s, with its labels and annotations, to %s/%s", at, to.namespace, to.name)
			c.create(to, portable(c.get(at), to))
		}
	})
}

// portable returns obj for another place or cluster, without what only its own server can give it.
func portable(obj *unstructured.Unstructured, to ref) *unstructured.Unstructured {
	dup := obj.DeepCopy()
	delete(dup.Object, "status")
	dup.Object["metadata"] = to.object().Object["metadata"]
	dup.SetLabels(obj.GetLabels())
	dup.SetAnnotations(obj.GetAnnotations())
	dup.SetFinalizers(obj.GetFinalizers())
	return dup
}

func (c *ownershipCase) takeAName() {
	if at := pick(c.dice, c.slots...).of(pick(c.dice, parentNames()...)); !c.exists(at) {
		c.model.tell(at, "somebody creates %s", at)
		c.create(at, at.object())
	}
}

func (c *ownershipCase) deleteChild() {
	c.withChild(func(at ref) {
		c.model.tell(at, "somebody deletes %s", at)
		c.delete(at, metav1.DeletePropagationBackground)
	})
}
