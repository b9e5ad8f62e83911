package brake

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/settle-k8s/settle/internal/observe/diff"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// lapsOfACycle is how often in a row a pass must lead to the next before that is a symptom.
const lapsOfACycle = 20

// A symptom is one pass's evidence of a loop.
type symptom struct {
	loop
	// justified says that the pass had good cause, so that it neither extends nor ends the streak.
	justified bool
	// created and deleted name the pass's children with a generated name.
	created, deleted []string
	// rounds are those of a fight, which has no describe.
	rounds []round
	// describe is called once the streak is long enough. cause is the change that keeps the loop going.
	describe func() (message, fix string, cause diff.Edit)
}

func hasSymptom(symptoms []symptom, l loop) bool {
	return slices.ContainsFunc(symptoms, func(s symptom) bool { return s.loop == l })
}

// symptoms returns reruns, and the other symptoms of a pass that has ended. There is at most one for each loop.
func (p *Pass) symptoms(reruns []symptom) []symptom {
	if len(p.writes) == 0 {
		return nil
	}
	symptoms, justified := reruns, p.hasNewInput()
	for _, w := range p.writes {
		s, ok := p.fight(w)
		if !ok && !hasSymptom(reruns, loop{rerun, w.Object}) {
			s, ok = p.rewrite(w)
			s.justified = justified
		}
		if ok && !hasSymptom(symptoms, s.loop) {
			symptoms = append(symptoms, s)
		}
	}
	if p.link.laps >= lapsOfACycle {
		symptoms = append(symptoms, symptom{loop: loop{cycle, p.link.via}, describe: p.describeCycle})
	}
	return symptoms
}

// hasNewInput reports whether anything woke the pass beside a timer and the very children that it wrote.
func (p *Pass) hasNewInput() bool {
	return p.MoreWakes > 0 || slices.ContainsFunc(p.Wakes, func(wake explain.Wake) bool {
		wroteIt := func(w explain.Written) bool { return w.Child && concerns(w, explain.RefOf(wake.Change)) }
		return wake.Why == explain.WhyStart || wake.Why == explain.WhyWake || wake.Change.Entry() != nil && !slices.ContainsFunc(p.writes, wroteIt)
	})
}

// concerns reports whether r is w's object, or another with the same generated name.
func concerns(w explain.Written, r explain.Ref) bool {
	return r == w.Object || w.GenerateName != "" && r.Kind == w.Object.Kind && strings.HasPrefix(r.Name, w.GenerateName)
}

// rewrite finds a write to a child that a settled controller would not make.
func (p *Pass) rewrite(w explain.Written) (symptom, bool) {
	if !w.Child || w.Result == explain.Deleted || w.Subresource != "" || w.Object.Kind == "Lease" { // which exists to be rewritten
		return symptom{}, false
	}
	s := symptom{loop: loop{rewrite, w.Object}}
	if w.GenerateName != "" && w.Result == explain.Created {
		s.object.Name = w.GenerateName + "*"
		if s.created, s.deleted = p.written(explain.Created, s.loop), p.written(explain.Deleted, s.loop); len(s.deleted) == 0 {
			return symptom{}, false // it is scaling up
		}
	}
	s.describe = func() (string, string, diff.Edit) {
		cause := p.editOf(w.Object)
		if w.Result == explain.Created {
			return fmt.Sprintf("%s is created again on every pass", s.object),
				"find what deletes it: a Delete or Prune in this controller, a name that varies, or the garbage collector", cause
		}
		return fmt.Sprintf("%s is rewritten on every pass, in %s", s.object, cmp.Or(diff.Paths(diff.Of(w.Effect).Fields), "its content")),
			"build it from the same inputs each time: no clock, random value or map order", cause
	}
	return s, true
}

// written returns the names of those of l's objects whose write had that result.
func (p *Pass) written(result string, l loop) (names []string) {
	for _, w := range p.writes {
		if w.Result == result && l.covers(w.Object) {
			names = append(names, w.Object.Name)
		}
	}
	return names
}

func (p *Pass) describeCycle() (message, fix string, cause diff.Edit) {
	message, cause = "each pass causes the next: "+p.link.cycle, p.editOf(p.link.via)
	if len(cause.Fields) > 0 {
		message += "; what changes is " + diff.Paths(cause.Fields)
	}
	return message, "make one of these writes stop once its object is right, or read that object with settle.Untracked()", cause
}

// editOf returns the first change to target that woke the pass.
func (p *Pass) editOf(target explain.Ref) diff.Edit {
	for _, w := range p.Wakes {
		if explain.RefOf(w.Change) == target {
			return diff.Of(w.Change)
		}
	}
	return diff.Edit{}
}
