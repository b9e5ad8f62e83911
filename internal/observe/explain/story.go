package explain

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/observe/diff"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

const (
	maxListedDiagnoses = 100
	onAChange          = "when something that it depends on changes"
)

// Census counts the keys by how their last pass ended and the open diagnoses by
// problem, zeros included, and returns the oldest of those diagnoses.
func (j *Journal) Census() (objects map[string]int, problems map[Problem]int, oldest []Diagnosis) {
	objects = map[string]int{}
	problems = map[Problem]int{ChildRewritten: 0, FieldFight: 0, NeverSettles: 0, ChangeIgnored: 0, StuckPass: 0, StuckFinalizer: 0}
	j.mu.Lock()
	for _, state := range []outcome.State{outcome.Ready, outcome.Progressing, outcome.Blocked, outcome.Stalled, outcome.Degraded, outcome.Skipped} {
		objects[string(state)] = j.census[state]
	}
	for k := range j.diagnoses {
		oldest = append(oldest, j.openFor(k)...)
	}
	j.mu.Unlock()
	for _, d := range oldest {
		problems[d.Problem]++
	}
	slices.SortFunc(oldest, func(a, b Diagnosis) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Message, b.Message)) })
	return objects, problems, oldest[:min(len(oldest), maxListedDiagnoses)]
}

// Objects returns the keys that match q, sorted.
func (j *Journal) Objects(q ObjectQuery) []Object {
	var found []Object
	j.mu.Lock()
	for k, f := range j.keys {
		if f.state != "" {
			found = append(found, j.summary(k, f))
		}
	}
	j.mu.Unlock()
	found = slices.DeleteFunc(found, func(o Object) bool { return !q.Matches(o) })
	slices.SortFunc(found, func(a, b Object) int {
		return cmp.Or(cmp.Compare(a.Object.Namespace, b.Object.Namespace), cmp.Compare(a.Object.Name, b.Object.Name))
	})
	return found
}

// Matches reports whether q selects o.
func (q ObjectQuery) Matches(o Object) bool {
	if q.Controller != "" && q.Controller != o.Controller || q.Condition != "" && !strings.EqualFold(q.Condition, o.Condition) {
		return false
	}
	for word := range strings.FieldsSeq(strings.ToLower(q.Text)) {
		has := func(text string) bool { return strings.Contains(strings.ToLower(text), word) }
		if !has(o.Object.Namespace+"/"+o.Object.Name) && !has(o.Condition) && !has(o.Reason) && (!o.Diagnosed || word != "diagnosed") {
			return false
		}
	}
	return true
}

func (j *Journal) summary(k key, f *keyRecord) Object {
	return Object{Controller: j.controller, Object: RefTo(j.kind, k), Condition: string(f.state), Reason: f.reason, Diagnosed: len(j.openFor(k)) > 0}
}

// Story tells what is on record for k. Its notes and children are the caller's to add.
// known has further secrets, beside those that the passes saw.
func (j *Journal) Story(k key, known *redact.Values) Story {
	j.mu.Lock()
	f := cmp.Or(j.keys[k], &keyRecord{})
	s := Story{Object: j.summary(k, f), Now: time.Now(), Diagnoses: j.openFor(k), Next: Next{Why: onAChange}}
	if k != (key{}) {
		s.Diagnoses = append(s.Diagnoses, j.openFor(key{})...)
	}
	traces := slices.Clone(f.traces) // ended, so they no longer change
	ignored := f.ignored
	j.mu.Unlock()

	// A value that one pass read from a Secret may show in another's diffs.
	sets := []*redact.Values{known}
	for _, t := range traces {
		sets = append(sets, t.ending.Secrets)
	}
	hide := redact.Union(sets...)
	for _, t := range slices.Backward(traces) {
		s.Passes = append(s.Passes, t.describe(hide))
	}
	if ignored != nil {
		s.Ignored = []Cause{ignored.describe(hide)}
	}
	if len(s.Passes) > 0 {
		last := s.Passes[0]
		s.Message, s.Next = last.Message, last.Next
		for _, d := range last.Reads {
			if !d.Untracked && !slices.Contains(s.Dependencies, d) {
				s.Dependencies = append(s.Dependencies, d)
			}
		}
	}
	return s
}

func (t *Trace) describe(hide func(string) string) Pass {
	v := t.ending.Verdict
	p := Pass{
		ID: t.id, Started: t.started, Seconds: t.took.Seconds(), Causes: []Cause{},
		MoreCauses: t.moreWakes, MoreReads: t.moreReads, MoreWrites: t.moreWrites, MoreSkipped: max(0, t.skipped-maxSkipped),
		Outcome: string(v.State), Reason: hide(v.Reason), Message: hide(v.Message), Next: t.next(),
	}
	for _, w := range t.wakes {
		p.Causes = append(p.Causes, w.describe(hide))
	}
	for _, d := range t.reads {
		d.Query, d.Error = hide(d.Query), hide(d.Error)
		p.Reads = append(p.Reads, d)
	}
	for _, w := range t.writes {
		w.Error, w.Fields = hide(w.Error), slices.Clone(w.Fields)
		for i, f := range w.Fields { // of a dry run
			w.Fields[i] = Field{Path: hide(f.Path), Before: hide(f.Before), After: hide(f.After)}
		}
		if w.Result == Changed && !w.DryRun {
			w.Diff = show(w.Object, diff.Of(w.Effect).Fields, hide)
		}
		p.Writes = append(p.Writes, w.Write)
	}
	return p
}

// next says when the key was to run again as the pass ended.
func (t *Trace) next() Next {
	e := t.ending
	if e.Next == queue.Never {
		return Next{Why: onAChange}
	}
	next := Next{At: t.started.Add(t.took + e.Next), Why: "for a recheck, or sooner on a change"}
	switch {
	case e.Next != e.Verdict.Retry:
	case e.Verdict.State == outcome.Conflict:
		next.Why = "to retry on fresh data, after a conflict"
	case e.Verdict.State == outcome.Progressing:
		next.Why = "on a change, or failing that to look again"
	default:
		next.Why = "to retry, or sooner on a change"
	}
	return next
}

func (w Wake) describe(hide func(string) string) Cause {
	c := Cause{Why: w.Why, At: w.At, Object: RefOf(w.Change)}
	switch change := w.Change; {
	case change.Entry() == nil:
		return c
	case change.New == nil:
		c.Event, c.Own = Deleted, w.Own
	case change.Old == nil || change.Old.UID() != change.New.UID():
		c.Event = Created
	default:
		c.Event = Changed
	}
	e := diff.Of(w.Change)
	c.Managers, c.Diff = e.Managers, show(c.Object, e.Fields, hide)
	return c
}
