package brake

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/observe/diff"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

const (
	// streakLifetime is how long a streak, or its diagnosis, lasts with no new symptom.
	streakLifetime = 5 * time.Minute
	maxStreaks     = 16 // of one key
	firstDelay     = time.Second
	maxDelay       = 16 * time.Second
)

// A pattern is a kind of loop.
type pattern int

const (
	fight   pattern = iota // the key changes back a field that another writer changed
	rewrite                // every pass writes the same child
	rerun                  // a finished Job or Pod is deleted, and the key creates it again
	cycle                  // each pass causes the next
)

// threshold is how many symptoms make a diagnosis. The more specific patterns need fewer than
// the lapsOfACycle that the first symptom of a cycle takes, and so are diagnosed first.
func (p pattern) threshold() int { return [...]int{fight: 4, rewrite: 8, rerun: 3, cycle: 1}[p] }

func (p pattern) problem() explain.Problem {
	return [...]explain.Problem{fight: explain.FieldFight, rewrite: explain.ChildRewritten, rerun: explain.ChildRewritten, cycle: explain.NeverSettles}[p]
}

// A loop is a pattern and the object that it runs through.
type loop struct {
	pattern pattern
	object  explain.Ref // a name that ends in * stands for those generated from it
}

func (l loop) covers(target explain.Ref) bool {
	prefix, generated := strings.CutSuffix(l.object.Name, "*")
	return l.object == target || generated && l.object.Kind == target.Kind && strings.HasPrefix(target.Name, prefix)
}

// A history is what a key's recent passes showed.
type history struct {
	streaks     map[loop]streak
	deletedRuns []deletedRun // oldest first
}

// A streak counts the symptoms of one loop.
type streak struct {
	count         int
	last, expires time.Time
	delay         time.Duration // zero until it is diagnosed
	rivals        []rival
	tallies       []tally  // of a fight
	created       []string // the latest children with a generated name
}

// A rival is the other party to a loop, and the fields that it changes.
type rival struct{ managers, paths []string }

func rivalOf(e diff.Edit) rival {
	r := rival{managers: e.Managers}
	for _, f := range e.Fields {
		r.paths = append(r.paths, f.Path)
	}
	return r
}

// repeatedBy reports whether e is the rival's same edit again. A rival such as a GitOps tool
// also delivers users' edits to the key's own object, so there the fields must match too.
func (r rival) repeatedBy(e diff.Edit, ownObject bool) bool {
	isNew := func(f diff.Field) bool { return f.Root() != "status" && !slices.Contains(r.paths, f.Path) }
	return slices.ContainsFunc(e.Managers, func(m string) bool { return slices.Contains(r.managers, m) }) &&
		(!ownObject || !slices.ContainsFunc(e.Fields, isNew))
}

func (h *history) clone() history {
	if h == nil {
		return history{}
	}
	return history{maps.Clone(h.streaks), slices.Clone(h.deletedRuns)}
}

// delayFor returns the longest delay of the loops that c's object is in, and their rivals.
func (h *history) delayFor(c cache.Change) (delay time.Duration, rivals []rival) {
	for l, s := range h.streaks {
		// Of a rerun only the deletion waits: the controller must see the result while it is there.
		if l.pattern == rerun && c.New != nil && !c.New.Terminating() {
			continue
		}
		if l.covers(explain.RefOf(c)) && time.Now().Before(s.expires) {
			delay, rivals = max(delay, s.delay), append(rivals, s.rivals...)
		}
	}
	return delay, rivals
}

// expire drops the streaks that are too old or that p disproves, and returns those that were diagnosed.
func (h *history) expire(p *Pass, state outcome.State, symptoms []symptom) (over []explain.Finding) {
	for l, s := range h.streaks {
		// One whole pass that leaves a child alone disproves "every pass".
		disproved := l.pattern == rewrite && state != outcome.Conflict && len(p.written(explain.Deleted, l)) == 0 &&
			!slices.ContainsFunc(symptoms, func(s symptom) bool { return s.object == l.object })
		if !disproved && time.Now().Before(s.expires) {
			continue
		}
		if delete(h.streaks, l); s.delay > 0 {
			over = append(over, explain.Finding{Problem: l.pattern.problem(), About: l.object})
		}
	}
	return over
}

// add counts a pass's symptoms, and returns a finding for each whose streak is long enough.
func (h *history) add(controller string, symptoms []symptom) (found []explain.Finding) {
	for _, symptom := range symptoms {
		s, known := h.streaks[symptom.loop]
		if symptom.justified || !known && len(h.streaks) == maxStreaks {
			continue
		}
		if s.extend(symptom) && !h.explainsBetter(symptom.loop) {
			f := explain.Finding{Problem: symptom.pattern.problem(), About: symptom.object, Until: s.expires}
			if symptom.pattern == fight {
				f.Message, f.Fix, s.rivals = describeFight(controller, symptom.object, s.tallies)
			} else {
				var cause diff.Edit
				f.Message, f.Fix, cause = symptom.describe()
				if len(s.rivals) == 0 && len(cause.Managers) > 0 { // a user who steps in later is no rival
					s.rivals = []rival{rivalOf(cause)}
				}
			}
			s.delay = backoff.Next(s.delay, firstDelay, maxDelay)
			found = append(found, f)
		}
		if h.streaks == nil {
			h.streaks = map[loop]streak{}
		}
		h.streaks[symptom.loop] = s
	}
	return found
}

// extend adds a symptom to the streak, and reports whether that calls for a diagnosis.
func (s *streak) extend(symptom symptom) bool {
	if symptom.pattern == fight {
		return s.extendFight(symptom.rounds)
	}
	// A rolling replacement deletes old children. A loop deletes those that it created.
	rolling := len(symptom.deleted) > 0 && !slices.ContainsFunc(symptom.deleted, func(name string) bool { return slices.Contains(s.created, name) })
	s.created = slices.Concat(s.created[max(0, len(s.created)-maxWrites):], symptom.created)
	if !rolling {
		s.count++
	}
	enough := s.count >= symptom.pattern.threshold()

	// A rerun comes round only as often as its Job finishes, which may take longer than streakLifetime.
	lifetime := streakLifetime
	switch {
	case symptom.pattern == rerun && enough:
		lifetime = max(lifetime, 2*time.Since(s.last))
	case symptom.pattern == rerun:
		lifetime = slowestRerun
	}
	s.last, s.expires = time.Now(), time.Now().Add(lifetime)
	return enough && !rolling
}

// explainsBetter reports whether l is a cycle that is already diagnosed as a more specific pattern.
func (h *history) explainsBetter(l loop) bool {
	for other, s := range h.streaks {
		if l.pattern == cycle && other.pattern != cycle && s.delay > 0 && other.covers(l.object) {
			return true
		}
	}
	return false
}
