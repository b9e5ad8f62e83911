package property

import (
	"maps"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// An edit is what somebody else does to the child.
type edit struct {
	what     string
	fragment object // the fields that they mean to set
	result   object // the whole child afterwards, if that is more than fragment laid over it
}

// meddle has somebody else write to the child. The server refuses some of what they try.
func (c *fieldsCase) meddle() {
	for range 5 {
		e := pick(c.dice, c.turnKnob, c.turnKnob, c.turnKnob, c.addOption, c.addOption, c.addExtra, c.addExtra, c.addExtra, c.reverseList, c.repeatEnv)()
		if e.what == "" {
			continue
		}
		how, err := c.send(e)
		if err != nil { // an apply that does not fit the schema gets a 500, so no code is ruled out
			c.tally.add("another's write is refused")
			continue
		}
		before := c.live
		if c.refresh(); c.live.GetResourceVersion() != before.GetResourceVersion() {
			c.tell("somebody else, by %s: %s", how, e.what)
			c.tally.add("another's " + how)
			c.oracle.othersWrote(e.fragment, c.fieldsOf(before.Object), c.fieldsOf(c.live.Object))
			return
		}
	}
}

// turnKnob takes out what the intent has for one knob, and puts in another option or none.
func (c *fieldsCase) turnKnob() edit {
	i := c.IntN(len(c.knobs))
	knob, option := c.knobs[i], c.knobs[i].draw(c.dice, true)
	if option == c.recipe[i] {
		return edit{}
	}
	turned := slices.Clone(c.recipe)
	turned[i] = option
	gone := slices.DeleteFunc(c.fieldsOf(knob.fragment(c.recipe[i])).paths(), c.fieldsOf(c.build(c.shape, turned)).has)
	gone = slices.DeleteFunc(gone, func(path string) bool { return path == ".spec" || path == ".data" })
	fragment := knob.fragment(option)
	return edit{knob.describe(option) + " in place of {" + c.recipe[i] + "}", fragment, c.merge(c.without(c.live.Object, gone), fragment)}
}

func (c *fieldsCase) addOption() edit { return c.add(pick(c.dice, c.knobs...)) }

func (c *fieldsCase) addExtra() edit { return c.add(pick(c.dice, c.extras...)) }

func (c *fieldsCase) add(k knob) edit {
	option := k.draw(c.dice, true)
	if option == "" {
		return edit{}
	}
	return edit{what: k.describe(option), fragment: k.fragment(option)}
}

func (c *fieldsCase) reverseList() edit {
	return c.editList("reverse", func(path string, items []any) []any {
		if len(items) < 2 || !c.oracle.isTouched(path) { // a default in another order would be an addition
			return nil
		}
		slices.Reverse(items)
		return items
	})
}

// repeatEnv overrides a variable with a further entry of the same name.
func (c *fieldsCase) repeatEnv() edit {
	return c.editList("repeat the first name, with another value, at the end of", func(path string, items []any) []any {
		if !strings.HasSuffix(path, ".env") {
			return nil
		}
		return append(items, object{"name": items[0].(object)["name"], "value": "overridden"})
	})
}

// editList changes one of the lists for which change returns something.
func (c *fieldsCase) editList(verb string, change func(path string, items []any) []any) edit {
	lists := map[string][]any{}
	c.rewrite(contentOf(c.live.Object), func(path string, v any) any {
		if items, _ := v.([]any); len(items) > 0 {
			if changed := change(path, slices.Clone(items)); changed != nil {
				lists[path] = changed
			}
		}
		return v
	})
	if len(lists) == 0 {
		return edit{}
	}
	chosen := pick(c.dice, slices.Sorted(maps.Keys(lists))...)
	return edit{verb + " " + chosen, object{}, c.rewrite(c.live.Object, func(path string, v any) any {
		if path == chosen {
			return lists[path]
		}
		return v
	})}
}

// send makes an edit in one of the ways that can express it.
func (c *fieldsCase) send(e edit) (how string, err error) {
	ways := []string{"update", "merge patch"}
	if e.result == nil {
		e.result = c.merge(c.live.Object, e.fragment)
		if ways = append(ways, "apply", "apply"); c.Group != group {
			ways = append(ways, "strategic patch")
		}
	}
	if c.scalable && c.fieldsOf(e.fragment).has(replicasPath) {
		ways = append(ways, "scale", "scale")
	}
	version := c.someVersion()
	patch := func(patchType types.PatchType, body []byte, subresource ...string) error {
		_, err := c.in(version).Patch(c.ctx, c.address.Name, patchType, body, metav1.PatchOptions{FieldManager: "kubectl-patch"}, subresource...)
		return err
	}
	switch how = pick(c.dice, ways...); how {
	case "update":
		_, err = c.in(version).Update(c.ctx, c.named(version, e.result), metav1.UpdateOptions{FieldManager: "kubectl-edit"})
	case "merge patch":
		difference, diffErr := jsonpatch.CreateMergePatch([]byte(encode(c.live.Object)), []byte(encode(e.result)))
		c.ok(diffErr)
		err = patch(types.MergePatchType, difference)
	case "strategic patch":
		err = patch(types.StrategicMergePatchType, []byte(encode(e.fragment)))
	case "scale":
		err = patch(types.MergePatchType, []byte(encode(e.fragment)), "scale")
	case "apply":
		_, err = c.in(version).Apply(c.ctx, c.address.Name, c.named(version, e.fragment), metav1.ApplyOptions{FieldManager: pick(c.dice, "argocd", "injector"), Force: true})
	}
	return how, err
}

func (c *fieldsCase) someVersion() string {
	if c.otherVersion != "" && c.chance(50) {
		return c.otherVersion
	}
	return c.Version
}

func (c *fieldsCase) resetManagedFields() {
	c.tell("somebody resets managedFields")
	c.tally.add("managedFields are reset")
	c.patch(`{"metadata": {"managedFields": [{}]}}`)
}

// createFirst has somebody else make the child, for the operator to adopt.
func (c *fieldsCase) createFirst(intent object) {
	c.tell("somebody else creates the child from the first intent")
	_, err := c.in(c.Version).Create(c.ctx, c.named(c.Version, intent), metav1.CreateOptions{FieldManager: "helm"})
	c.ok(err)
	c.refresh()
}

// playControllers does what a bare control plane leaves undone: it reports status, and ends a deletion.
func (c *fieldsCase) playControllers() {
	if c.live == nil {
		return
	}
	phase, _, _ := unstructured.NestedString(c.live.Object, "status", "phase")
	switch {
	case c.live.GetDeletionTimestamp() != nil:
		c.patch(`{"metadata": {"finalizers": null}}`)
	case c.status != "" && phase == "Pending":
		c.patch(`{"status": `+c.status+`}`, "status")
	}
}

func (c *fieldsCase) patch(body string, subresource ...string) {
	_, err := c.in(c.Version).Patch(c.ctx, c.address.Name, types.MergePatchType, []byte(body), metav1.PatchOptions{FieldManager: "kubectl-patch"}, subresource...)
	c.ok(err)
	c.refresh()
}
