package explain

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/engine/outcome"
)

// How much evidence makes a diagnosis. The more specific ones need less, and so come first.
const (
	roundsOfAFight = 4
	rewritesInARow = 8
	lapsOfALoop    = 20
	// ignoredEdits is how many edits in a row a Filter may drop before that looks like a person trying again.
	ignoredEdits = 3
)

const (
	// memory is how long a suspicion, or its diagnosis, lasts with no new sign.
	memory      = 5 * time.Minute
	maxSuspects = 16
	firstBrake  = time.Second
	maxBrake    = 16 * time.Second
)

// suspicions is the evidence against one key. A key that is well has none.
type suspicions struct {
	streaks map[suspect]*streak
	ignored *wake // the latest change that a Filter dropped since the last pass
	edits   int   // how many such changes were to more than status
}

type suspect struct {
	problem Problem
	object  Ref // a name that ends in * stands for those generated from it
}

func (s suspect) covers(target Ref) bool {
	prefix, generated := strings.CutSuffix(s.object.Name, "*")
	return s.object == target || generated && s.object.Kind == target.Kind && strings.HasPrefix(target.Name, prefix)
}

type streak struct {
	count int
	last  time.Time
	delay time.Duration // zero until it is diagnosed
	turn  turn
	made  []string // the latest children with a generated name
}

// A turn is another party's part in a loop.
type turn struct{ managers, paths []string }

func turnOf(e edit) turn {
	t := turn{managers: e.managers}
	for _, d := range e.differences {
		t.paths = append(t.paths, d.path)
	}
	return t
}

// repeatedBy reports whether e is the same turn again. A rival such as a GitOps tool
// also delivers users' edits to the key's own object, so there the fields must match too.
func (t turn) repeatedBy(e edit, ownObject bool) bool {
	isNews := func(d difference) bool { return d.steps[0].name != "status" && !slices.Contains(t.paths, d.path) }
	return slices.ContainsFunc(e.managers, func(m string) bool { return slices.Contains(t.managers, m) }) &&
		(!ownObject || !slices.ContainsFunc(e.differences, isNews))
}

// brake returns how long a change to target should wait, if this process made it or it repeats a turn.
func (s *suspicions) brake(target Ref) (delay time.Duration, turns []turn) {
	for suspect, streak := range s.streaks {
		if suspect.covers(target) && time.Since(streak.last) < memory {
			delay, turns = max(delay, streak.delay), append(turns, streak.turn)
		}
	}
	return delay, turns
}

// weigh adds a pass's signs to the key's suspicions, and returns the diagnoses that open.
func (j *Journal) weigh(f *file, t *Trace, signs []sign) (opened []*finding) {
	if f.suspicions == nil && len(signs) == 0 {
		return nil
	}
	streaks := map[suspect]*streak{}
	if f.suspicions != nil {
		maps.Copy(streaks, f.suspicions.streaks)
	}
	for s, st := range streaks {
		// One whole pass that leaves a child alone disproves "every pass".
		disproved := s.problem == ChildRewritten && t.ending.Verdict.State != outcome.Conflict && len(t.written(Deleted, s)) == 0 &&
			!slices.ContainsFunc(signs, func(sign sign) bool { return sign.object == s.object })
		if disproved || time.Since(st.last) > memory {
			delete(streaks, s)
			j.closeWhere(t.key, func(d *finding) bool { return d.Problem == s.problem && d.about == s.object })
		}
	}
	for _, sign := range signs {
		if sign.neutral || streaks[sign.suspect] == nil && len(streaks) == maxSuspects {
			continue
		}
		if streaks[sign.suspect] == nil {
			streaks[sign.suspect] = &streak{}
		}
		opened = append(opened, j.advance(t, sign, streaks)...)
	}
	if f.suspicions = nil; len(streaks) > 0 {
		f.suspicions = &suspicions{streaks: streaks}
	}
	return opened
}

func (j *Journal) advance(t *Trace, s sign, streaks map[suspect]*streak) []*finding {
	st := streaks[s.suspect]
	// A rolling replacement deletes old children. A loop deletes those that it made.
	rolling := len(s.removed) > 0 && !slices.ContainsFunc(s.removed, func(name string) bool { return slices.Contains(st.made, name) })
	st.made = append(st.made[max(0, len(st.made)-maxWrites):], s.made...)
	if st.last = time.Now(); rolling {
		return nil
	}
	st.count++
	if s.problem == FieldFight && st.count < roundsOfAFight || s.problem == ChildRewritten && st.count < rewritesInARow {
		return nil
	}
	for other, theirs := range streaks {
		if s.problem == NeverSettles && other.problem != NeverSettles && theirs.delay > 0 && other.covers(s.object) {
			return nil // the same loop, better explained
		}
	}
	st.delay = backoff.Next(st.delay, firstBrake, maxBrake)
	d := &finding{about: s.object, until: time.Now().Add(memory)}
	var cause edit
	d.Message, d.Fix, cause = s.describe()
	d.Problem, d.Message = s.problem, t.ending.Secrets.Text(d.Message)
	if len(st.turn.managers) == 0 { // a user who steps in later is no rival
		st.turn = turnOf(cause)
	}
	return j.open(t.key, t.ending.UID, d)
}

// Ignored notes a change to k's own object that its Filter dropped. isEdit says
// that it was to more than status.
func (j *Journal) Ignored(k key, c cache.Change, isEdit bool) {
	j.mu.Lock()
	f := j.files[k]
	if f == nil || f.state == "" || !isEdit && j.budget == 0 {
		j.mu.Unlock()
		return
	}
	if f.suspicions == nil {
		f.suspicions = &suspicions{}
	}
	s := f.suspicions
	if j.budget > 0 {
		s.ignored = &wake{why: WhySelf, at: time.Now(), change: c}
	}
	if isEdit {
		s.edits++
	}
	enough := isEdit && s.edits == ignoredEdits
	j.mu.Unlock()
	if enough {
		j.Diagnose(Subject{Key: k, UID: c.New.UID()}, Finding{
			Problem: ChangeIgnored, UntilNextPass: true,
			Message: "its Filter has dropped several edits in a row, the latest to " + paths(editOf(c).differences),
			Fix:     "if the controller depends on that, widen Controller.Filter",
		})
	}
}
