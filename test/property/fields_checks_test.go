package property

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
)

// follow has the operator ensure the current recipe, and checks all that comes of it.
func (c *fieldsCase) follow(change *change) {
	before, inPlace := c.live, sync.OnceValue(change.inPlace)
	if c.replace && before != nil {
		inPlace() // while the child is there to ask about
	}
	intent := c.build(c.shape, c.recipe)
	versions, err := c.ensure(intent)
	replaced := before != nil && (c.live == nil || c.live.GetUID() != before.GetUID())
	mayReplace := c.replace && !c.retain && !c.irreplaceable
	if before != nil && c.fieldsOf(before.Object).values[".spec.persistentVolumeClaimRetentionPolicy.whenDeleted"] == `"Delete"` && !replaced {
		mayReplace = mayReplace && (err == nil || !strings.Contains(err.Error(), "its claims would go"))
	}
	switch {
	case replaced && !mayReplace:
		c.failf("The child was deleted, and nothing allowed that.")
	case replaced && inPlace().legal && !c.repeatsAKey(before.Object): // which no apply can leave as it is
		c.failf("The child was deleted, though an update can make the change.")
	case c.live == nil:
		c.failf("There is no child, though the server would create it.")
	}

	after := c.fieldsOf(c.live.Object)
	if err == nil {
		c.checkFlaws(change.flaws(after, replaced))
		if change.done(after, true); replaced {
			c.oracle.additions = nil
		}
		c.accepted = c.recipe
	} else {
		c.checkRefusal(err, change.unmet(after, false), inPlace, mayReplace)
		if !maps.Equal(after.values, change.before.values) {
			change.done(after, false)
		}
	}
	if before != nil && !replaced {
		c.checkRollouts(change, append([]*unstructured.Unstructured{before}, versions...))
	}
	c.checkRest(intent, err)

	switch {
	case err != nil:
		c.tally.add("Ensure refuses: " + settle.ReasonOf(err))
	case replaced:
		c.tally.add("Ensure replaces")
	default:
		c.tally.add("Ensure succeeds")
	}
}

// ensure runs passes until one has a lasting result, and returns each version that they stored.
func (c *fieldsCase) ensure(intent object) (versions []*unstructured.Unstructured, err error) {
	for range 5 {
		result := c.running().ensure(intent)
		versions, err = append(versions, result.stored...), result.err
		if err == nil {
			c.tell("Ensure returns nil")
		} else {
			c.tell("Ensure returns %q: %s", settle.ReasonOf(err), brief(err))
		}
		c.playControllers()
		if !apierrors.IsConflict(err) && settle.ReasonOf(err) != "ChildTerminating" {
			break
		}
	}
	return versions, err
}

func (c *fieldsCase) checkFlaws(flaws []flaw) {
	var lines, shown []string
	for _, f := range flaws {
		if !slices.ContainsFunc(shown, func(path string) bool { return within(f.path, path) }) {
			lines, shown = append(lines, f.String()), append(shown, f.path)
		}
	}
	if len(lines) > 0 {
		c.failf("Ensure returned nil, but the child is wrong.\n  %s", strings.Join(lines, "\n  "))
	}
}

// checkRefusal checks that a valid intent was refused only because the child cannot follow it.
func (c *fieldsCase) checkRefusal(err error, unmet []flaw, inPlace func() verdict, mayReplace bool) {
	v, reason := inPlace(), settle.ReasonOf(err)
	for _, f := range unmet {
		v.blamed = append(v.blamed, f.path)
	}
	switch {
	case v.legal:
		c.failf("Ensure refused a change that an update can make.")
	case reason == "Forbidden" && v.forbidden:
	case reason != "ImmutableField":
		c.failf("The intent is valid and the change cannot be made in place, so want the reason ImmutableField, got %q.", reason)
	case mayReplace:
		c.failf("Ensure stalled, though it was asked to replace the child.")
	case !namesAny(err.Error(), v.blamed):
		c.failf("The refusal names none of %q.", v.blamed)
	}
}

// checkRollouts checks that the Pod template changed once at most, and not at all if it was right.
func (c *fieldsCase) checkRollouts(change *change, versions []*unstructured.Unstructured) {
	if c.template == nil {
		return
	}
	var rollouts int
	for i := 1; i < len(versions); i++ {
		was, _, _ := unstructured.NestedFieldNoCopy(versions[i-1].Object, c.template...)
		is, _, _ := unstructured.NestedFieldNoCopy(versions[i].Object, c.template...)
		if !reflect.DeepEqual(was, is) {
			rollouts++
		}
	}
	template := "." + strings.Join(c.template, ".")
	wasWrong := slices.ContainsFunc(change.unmet(change.before, false), func(f flaw) bool { return !within(f.path, ".metadata") })
	switch {
	case rollouts > 1:
		c.failf("%s changed %d times for one intent.", template, rollouts)
	case rollouts == 1 && !wasWrong && !c.repeatsAKey(versions[0].Object):
		c.failf("%s changed, though the spec was as the intent asks.", template)
	}
}

// repeatsAKey reports whether a list in obj has two items of one key, which an apply may fold into one.
func (c *fieldsCase) repeatsAKey(obj object) (repeats bool) {
	seen := map[string]bool{}
	c.rewrite(contentOf(obj), func(path string, v any) any {
		repeats, seen[path] = repeats || seen[path], true
		return v
	})
	return repeats
}

// tryInvalid checks that an intent which no server would take is called that, and does no harm.
func (c *fieldsCase) tryInvalid() {
	c.tell("the intent gets a label whose value is invalid")
	c.editParent()
	intent, before := c.merge(c.build(c.shape, c.recipe), knob{at: "metadata.labels"}.fragment(`bad: "two words"`)), c.live
	_, err := c.ensure(intent)
	switch {
	case c.live == nil || c.live.GetUID() != before.GetUID():
		c.failf("The child was deleted for an invalid intent.")
	case !reflect.DeepEqual(contentOf(c.live.Object), contentOf(before.Object)):
		c.failf("The child was changed for an invalid intent.")
	case settle.ReasonOf(err) != "Invalid" || !namesAny(err.Error(), []string{"labels"}):
		c.failf("The intent is invalid, so want the reason Invalid and a message that names the labels.")
	}
	c.checkRest(intent, err)
	c.tally.add("Ensure refuses: Invalid")
}

// checkRest checks that the parent shows the result, and that a further pass stores nothing.
func (c *fieldsCase) checkRest(intent object, result error) {
	parent, child := c.running().parent(), c.live
	ready := meta.FindStatusCondition(parent.Status.Conditions, "Ready")
	switch {
	case ready == nil || ready.ObservedGeneration != parent.Generation || (ready.Status == metav1.ConditionTrue) != (result == nil):
		c.failf("The parent, at generation %d, has the Ready condition %+v.", parent.Generation, ready)
	case result != nil && ready.Reason != settle.ReasonOf(result):
		c.failf("The parent gives the reason %q.", ready.Reason)
	}

	version := c.operator.version
	if c.chance(10) {
		c.stopOperator()
		c.tell("the operator restarts")
		c.tally.add("restart")
	}
	again := c.running().ensure(intent)
	switch {
	case (again.err == nil) != (result == nil) || settle.ReasonOf(again.err) != settle.ReasonOf(result):
		c.failf("A further pass has another result: %v", again.err)
	case c.live == nil || c.live.GetUID() != child.GetUID():
		c.failf("A further pass deleted the child.")
	case !reflect.DeepEqual(contentOf(c.live.Object), contentOf(child.Object)):
		c.failf("A further pass changed the child.")
	case c.operator.version != version: // that is another intent, which may be recorded
	case c.live.GetResourceVersion() != child.GetResourceVersion():
		c.failf("A further pass stored the child again.")
	case result == nil && len(again.stored) > 0:
		c.failf("A further pass sent a write for the child.")
	case c.operator.parent().ResourceVersion != parent.ResourceVersion:
		c.failf("A further pass stored the parent again.")
	}
}
