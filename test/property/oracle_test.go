package property

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const replicasPath = ".spec.replicas"

// An oracle says what a child must hold once Ensure has returned nil. It remembers who
// wrote what, and leaves defaults, validity and immutability to dry runs on the server.
type oracle struct {
	*child
	t     *trial
	typed bool

	set       map[string]string // what Ensure has set, by path
	onceTrue  []string          // a Go type may hold these at false from then on
	additions [][]string        // the paths that others have set beside it, for each of their writes
}

// othersWrote notes a write of fragment that took the child from before to after.
func (o *oracle) othersWrote(fragment object, before, after fields) {
	o.forgetChanged(before, after)
	added := slices.DeleteFunc(o.fieldsOf(fragment).paths(), func(path string) bool {
		return path == o.derived || !after.has(path) || after.values[path] == before.values[path] || o.set[path] != "" || slices.Contains(o.onceTrue, path)
	})
	o.additions = append(o.additions, added)
}

// isTouched reports whether Ensure has set anything at or below path.
func (o *oracle) isTouched(path string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(o.set)), func(set string) bool { return within(set, path) })
}

func (o *oracle) forgetChanged(before, after fields) {
	for i, paths := range o.additions {
		o.additions[i] = slices.DeleteFunc(paths, func(path string) bool { return after.values[path] != before.values[path] || o.set[path] != "" })
	}
}

// A change is one intent, about to meet the child.
type change struct {
	*oracle
	intent object
	live   *unstructured.Unstructured // nil if there is no child yet

	want, fresh, before fields   // the intent, a fresh create of it, and the child
	dropped             []string // what Ensure has set, and the intent no longer does
}

// expect returns the server's refusal if it would not create intent.
func (o *oracle) expect(intent object, live *unstructured.Unstructured) (*change, error) {
	if path := o.defaultsToTrue; o.typed && path != "" && o.set[path] != "" && !o.fieldsOf(intent).has(path) {
		// It has gone from true to false.
		at := strings.LastIndex(path, ".")
		intent = o.merge(intent, knob{at: path[:at]}.fragment(path[at+1:]+": false"))
	}
	c := &change{oracle: o, intent: intent, live: live, want: o.fieldsOf(intent)}
	if live != nil {
		c.before = o.fieldsOf(live.Object)
	}
	c.dropped = slices.DeleteFunc(slices.Sorted(maps.Keys(o.set)), c.want.has)
	var err error
	if c.fresh, err = o.tryCreate(intent); !isRefusal(err) {
		o.t.ok(err)
	}
	return c, err
}

// done notes that Ensure has made the change, or if it is not whole, a part of it.
func (c *change) done(after fields, whole bool) {
	if whole {
		c.set = map[string]string{}
	}
	maps.Copy(c.set, c.want.values)
	for path, value := range c.want.values {
		if c.typed && value == "true" {
			c.onceTrue = append(c.onceTrue, path)
		}
	}
	c.forgetChanged(c.before, after)
}

// A flaw is one thing that is wrong with a child.
type flaw struct{ rule, path, got, want string }

func (f flaw) String() string {
	return fmt.Sprintf("%s: %s is %s, want %s", f.rule, f.path, cmp.Or(f.got, "absent"), cmp.Or(f.want, "absent"))
}

// flaws returns all that is wrong with the child after Ensure has returned nil.
func (c *change) flaws(after fields, replaced bool) []flaw {
	survivors := slices.DeleteFunc(slices.Concat(c.standing()...), func(path string) bool { return after.values[path] != c.before.values[path] })
	flaws := slices.Concat(c.unmet(after, replaced), c.disturbed(after, replaced))
	if len(flaws) > 0 && len(survivors) > 0 {
		// What others added keeps the structs around it, and can change a default.
		beside, valid := c.createdWith(survivors)
		flaws = slices.DeleteFunc(flaws, func(f flaw) bool {
			return !c.want.has(f.path) && c.want.order[f.path] == nil && !c.isKeptCount(f.path) &&
				(leadsTo(f.path, survivors) || valid && beside.values[f.path] == f.got)
		})
	}
	if !replaced {
		flaws = append(flaws, c.lost(after, survivors)...)
	}
	return flaws
}

// unmet returns where got lacks what the intent sets, or still has what it dropped.
func (c *change) unmet(got fields, replaced bool) (flaws []flaw) {
	for _, path := range c.want.paths() {
		if got.values[path] != c.fresh.values[path] {
			flaws = append(flaws, flaw{"a field that is set differs", path, got.values[path], c.fresh.values[path]})
		}
	}
	for _, path := range slices.Sorted(maps.Keys(c.want.order)) {
		want := c.want.order[path]
		ours := slices.DeleteFunc(slices.Clone(got.order[path]), func(key string) bool { return !slices.Contains(want, key) })
		if len(ours) == len(want) && !slices.Equal(ours, want) {
			flaws = append(flaws, flaw{"a list is out of order", path, strings.Join(ours, ""), strings.Join(want, "")})
		}
	}
	for _, path := range c.dropped {
		value, want := got.values[path], c.fresh.values[path]
		switch {
		case c.isKeptCount(path) && (!replaced || value != want):
			if want = c.before.values[path]; value != want {
				flaws = append(flaws, flaw{"the replica count did not stay", path, value, want})
			}
		case value != want && !c.serverChose(path, value):
			flaws = append(flaws, flaw{"a dropped field is not as on a fresh create", path, value, want})
		}
	}
	return flaws
}

func (c *change) isKeptCount(path string) bool { return c.scalable && path == replicasPath }

func (c *change) serverChose(path, value string) bool {
	return c.isAllocated(path) && value != "" && !strings.Contains(value, `"None"`)
}

// disturbed returns the fields that nobody set, and that are neither as they were nor as on a fresh create.
func (c *change) disturbed(after fields, replaced bool) (flaws []flaw) {
	paths := slices.Concat(after.paths(), c.before.paths())
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		got, was := after.values[path], c.before.values[path]
		ok := got == c.fresh.values[path]
		switch {
		case got == was || c.want.has(path) || c.set[path] != "":
			continue
		case c.isKeptCount(path):
			ok = ok && (replaced || was == "")
		case c.serverChose(path, got): // a fixed value may have had to make way
			ok = replaced || was == "" || slices.ContainsFunc(c.twins, func(fixed string) bool { return strings.HasSuffix(fixed, was) })
		case c.isAllocated(path):
			ok = ok || got == ""
		}
		if !ok {
			flaws = append(flaws, flaw{"a field that the intent never set has changed", path, got, was})
		}
	}
	return flaws
}

// standing returns the additions that the intent neither sets, nor takes away with a list item of its own.
func (c *change) standing() (additions [][]string) {
	for _, paths := range c.additions {
		additions = append(additions, slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
			return c.want.has(path) || slices.ContainsFunc(c.dropped, func(item string) bool { return strings.HasSuffix(item, "]") && within(path, item) })
		}))
	}
	return additions
}

// lost returns the additions that are gone, though the server would hold them beside the intent.
func (c *change) lost(after fields, survivors []string) (flaws []flaw) {
	for _, paths := range c.standing() {
		i := slices.IndexFunc(paths, func(path string) bool { return after.values[path] != c.before.values[path] })
		if i < 0 || c.isAllocated(paths[i]) && after.values[paths[i]] == "" { // the server drops it with the Service's type
			continue
		}
		all := slices.Concat(survivors, paths)
		beside, valid := c.createdWith(all)
		clashes := !valid ||
			slices.ContainsFunc(paths, func(path string) bool { return beside.values[path] != c.before.values[path] }) ||
			slices.ContainsFunc(c.unmet(beside, true), func(f flaw) bool { return c.want.has(f.path) })
		if !clashes {
			flaws = append(flaws, flaw{"another's addition is lost, though it does not clash", paths[i], after.values[paths[i]], c.before.values[paths[i]]})
		}
	}
	return flaws
}

// createdWith returns a fresh create of the intent and the given paths of the child.
func (c *change) createdWith(paths []string) (_ fields, valid bool) {
	created, err := c.tryCreate(c.merge(c.only(contentOf(c.live.Object), paths), c.intent))
	if !isRefusal(err) {
		c.t.ok(err)
	}
	return created, err == nil
}

// A verdict says whether a change can be made in place.
type verdict struct {
	legal     bool     // an update has been seen to do it; if not, one may still exist
	forbidden bool     // an update got a 403
	blamed    []string // the fields that the server's refusals named
}

// inPlace tries an update that keeps all that it can, and one that keeps nothing.
func (c *change) inPlace() (v verdict) {
	content := contentOf(c.live.Object)
	gone := slices.DeleteFunc(slices.Clone(c.dropped), func(path string) bool { return c.fresh.values[path] == present || c.isKeptCount(path) })
	for _, base := range []object{c.without(content, gone), c.only(content, []string{replicasPath})} {
		got, err := c.tryUpdate(c.live, c.merge(base, c.intent))
		if err == nil && len(c.unmet(got, false)) == 0 {
			return verdict{legal: true}
		}
		if !isRefusal(err) {
			c.t.ok(err)
		}
		v.forbidden = v.forbidden || apierrors.IsForbidden(err)
		v.blamed = append(v.blamed, blamedFields(err)...)
	}
	return v
}

func blamedFields(err error) (paths []string) {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && refusal.ErrStatus.Details != nil {
		for _, cause := range refusal.ErrStatus.Details.Causes {
			paths = append(paths, cause.Field)
		}
	}
	return paths
}

// namesAny reports whether message names one of the paths, at least by its first step below spec or metadata.
func namesAny(message string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		steps := strings.FieldsFunc(path, func(r rune) bool { return r == '.' || r == '[' })
		i := slices.IndexFunc(steps, func(step string) bool { return step != "spec" && step != "metadata" })
		return i >= 0 && strings.Contains(strings.ToLower(message), strings.ToLower(steps[i]))
	})
}
