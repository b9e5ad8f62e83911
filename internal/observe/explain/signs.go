package explain

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A sign is one pass's evidence of a problem with one object.
type sign struct {
	suspect
	// neutral says that the pass had good cause, so that it neither counts nor clears the suspicion.
	neutral bool
	// made and removed are the children with a generated name that the pass created and deleted.
	made, removed []string
	// describe is called once there are enough signs. turn is the change that keeps the loop going.
	describe func() (message, fix string, turn edit)
}

// signs looks at an ended pass for the patterns of a controller that fights or loops.
func (t *Trace) signs() (signs []sign) {
	if !slices.ContainsFunc(t.writes, Written.tookEffect) {
		return nil
	}
	// A pass that only a timer, or the very children it rewrites, woke has no news to write.
	provoked := t.moreWakes > 0 || slices.ContainsFunc(t.wakes, func(w wake) bool {
		return w.why == WhyStart || w.why == WhyWake || w.change.Entry() != nil &&
			!slices.ContainsFunc(t.writes, func(wr Written) bool { return wr.Child && wr.tookEffect() && wr.concerns(refOf(w.change)) })
	})
	for _, w := range t.writes {
		s, ok := t.fight(w)
		if !ok {
			s, ok = t.rewrite(w)
			s.neutral = provoked
		}
		if ok && !slices.ContainsFunc(signs, func(other sign) bool { return other.suspect == s.suspect }) {
			signs = append(signs, s)
		}
	}
	if t.hop.laps >= lapsOfALoop {
		signs = append(signs, sign{suspect: suspect{NeverSettles, t.hop.via}, describe: t.describeLoop})
	}
	return signs
}

// concerns reports whether r is w's object, or another with the same generated name.
func (w Written) concerns(r Ref) bool {
	return r == w.Object || w.GenerateName != "" && r.Kind == w.Object.Kind && strings.HasPrefix(r.Name, w.GenerateName)
}

// fight finds a write that changes back a field which somebody else had just changed.
func (t *Trace) fight(ours Written) (sign, bool) {
	if !ours.tookEffect() || ours.Result != Changed || ours.Effect.Old == nil || ours.Effect.New == nil {
		return sign{}, false
	}
	for _, w := range slices.Backward(t.wakes) {
		theirs := w.change
		if w.own || refOf(theirs) != ours.Object || theirs.Old == nil || theirs.New == nil ||
			ours.Subresource == "status" && theirs.Old.Generation() != theirs.New.Generation() {
			continue
		}
		their := editOf(theirs)
		contested := slices.DeleteFunc(editOf(ours.Effect).differences, func(d difference) bool {
			// People set an annotation to ask for something, and the controller removes it when done.
			request := !ours.Child && d.after == nil && strings.HasPrefix(d.path, "metadata.annotations")
			return request || !slices.ContainsFunc(their.differences, func(o difference) bool { return o.path == d.path && reflect.DeepEqual(o.before, d.after) })
		})
		if len(contested) == 0 {
			continue
		}
		return sign{suspect: suspect{FieldFight, ours.Object}, describe: func() (string, string, edit) {
			rival := cmp.Or(strings.Join(their.managers, " and "), "another writer")
			return fmt.Sprintf("%s keeps changing %s of %s, and controller %s keeps changing it back", rival, paths(contested), ours.Object, t.journal.controller),
				"let only one of them set the field: leave it out here, or have " + rival + " ignore it", their
		}}, true
	}
	return sign{}, false
}

// rewrite finds a write to a child that a settled controller would not make.
func (t *Trace) rewrite(w Written) (sign, bool) {
	if !w.Child || !w.tookEffect() || w.Result == Deleted || w.Subresource != "" || w.Object.Kind == "Lease" { // which exists to be rewritten
		return sign{}, false
	}
	s := sign{suspect: suspect{ChildRewritten, w.Object}}
	if w.GenerateName != "" && w.Result == Created {
		s.object.Name = w.GenerateName + "*"
		if s.made, s.removed = t.written(Created, s.suspect), t.written(Deleted, s.suspect); len(s.removed) == 0 {
			return sign{}, false // it is scaling up
		}
	}
	s.describe = func() (string, string, edit) {
		turn := t.editOf(w.Object)
		if w.Result == Created {
			return fmt.Sprintf("%s is created again on every pass", s.object),
				"find what deletes it: a Delete or Prune in this controller, a name that varies, or the garbage collector", turn
		}
		return fmt.Sprintf("%s is rewritten on every pass, in %s", s.object, cmp.Or(paths(editOf(w.Effect).differences), "its content")),
			"build it from the same inputs each time: no clock, random value or map order", turn
	}
	return s, true
}

// written returns the names of those of s's objects whose write had that result.
func (t *Trace) written(result string, s suspect) (names []string) {
	for _, w := range t.writes {
		if w.Result == result && s.covers(w.Object) {
			names = append(names, w.Object.Name)
		}
	}
	return names
}

func (t *Trace) describeLoop() (message, fix string, turn edit) {
	message = "each pass causes the next: " + t.hop.cycle
	e := t.editOf(t.hop.via)
	if len(e.differences) > 0 {
		message += "; what changes is " + paths(e.differences)
	}
	return message, "make one of these writes stop once its object is right, or read that object with settle.Untracked()", e
}

// editOf returns the first change to target that woke the pass.
func (t *Trace) editOf(target Ref) edit {
	for _, w := range t.wakes {
		if refOf(w.change) == target {
			return editOf(w.change)
		}
	}
	return edit{}
}
