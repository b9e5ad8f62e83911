package brake

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/settle-k8s/settle/internal/observe/diff"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// maxTallies is how many pairs of writer and field are counted for one object. The least recent make way.
const maxTallies = 64

// A round is another writer's change to one field, which a pass changed back.
type round struct {
	writer string // empty if it is unknown
	field  diff.Field
	edit   rival // all that the writer changed along with the field
}

// A tally counts the rounds of one writer and field. It holds none of the field's values.
type tally struct {
	round
	count int
	last  time.Time
}

func (t tally) isFight() bool { return t.count >= fight.threshold() }

// fight finds a write that changes back fields which somebody else had just changed.
func (p *Pass) fight(ours explain.Written) (symptom, bool) {
	s := symptom{loop: loop{fight, ours.Object}}
	if ours.Result != explain.Changed || ours.Effect.Old == nil || ours.Effect.New == nil {
		return s, false
	}
	for _, w := range p.Wakes {
		c := w.Change
		if w.Own || explain.RefOf(c) != ours.Object || c.Old == nil || c.New == nil ||
			ours.Subresource == "status" && c.Old.Generation() != c.New.Generation() {
			continue
		}
		theirs := diff.Of(c)
		edit, writer := rivalOf(theirs), strings.Join(theirs.Managers, " and ")
		for _, f := range diff.Of(ours.Effect).Fields {
			// People set an annotation to ask for something, and the controller removes it when done.
			request := !ours.Child && f.After == nil && strings.HasPrefix(f.Path, "metadata.annotations")
			undone := slices.ContainsFunc(theirs.Fields, func(o diff.Field) bool { return o.Path == f.Path && reflect.DeepEqual(o.Before, f.After) })
			if r := (round{writer, diff.Field{Path: f.Path}, edit}); undone && !request && len(s.rounds) < maxTallies && !slices.ContainsFunc(s.rounds, r.repeats) {
				s.rounds = append(s.rounds, r)
			}
		}
	}
	return s, len(s.rounds) > 0
}

func (r round) repeats(other round) bool {
	return r.writer == other.writer && r.field.Path == other.field.Path
}

// extendFight counts rounds, and reports whether one of them continues a fight. Only such
// a round prolongs a diagnosis, so that nobody else's edit is blamed or slowed.
func (s *streak) extendFight(rounds []round) (continued bool) {
	now := time.Now()
	s.tallies = slices.DeleteFunc(slices.Clone(s.tallies), func(t tally) bool { return now.Sub(t.last) >= streakLifetime })
	for _, r := range rounds {
		next := tally{r, 1, now}
		if at := slices.IndexFunc(s.tallies, func(t tally) bool { return t.repeats(r) }); at >= 0 {
			next.count += s.tallies[at].count
			s.tallies = slices.Delete(s.tallies, at, at+1)
		}
		s.tallies, continued = append(s.tallies, next), continued || next.isFight()
	}
	s.tallies = s.tallies[max(0, len(s.tallies)-maxTallies):]
	if continued || s.delay == 0 {
		s.last, s.expires = now, now.Add(streakLifetime)
	}
	return continued
}

// describeFight names each writer that has had enough rounds, with the fields that it has had them over.
func describeFight(controller string, object explain.Ref, tallies []tally) (message, fix string, rivals []rival) {
	fields := map[string][]diff.Field{}
	for _, t := range tallies {
		if t.isFight() {
			fields[t.writer], rivals = append(fields[t.writer], t.field), append(rivals, t.edit)
		}
	}
	var writers, claims []string
	for _, writer := range slices.Sorted(maps.Keys(fields)) {
		writers = append(writers, cmp.Or(writer, "that writer"))
		claims = append(claims, fmt.Sprintf("%s keeps changing %s of %s", cmp.Or(writer, "an unknown writer"), diff.Paths(fields[writer]), object))
	}
	return fmt.Sprintf("%s, and controller %s keeps changing it back", strings.Join(claims, ", "), controller),
		"let only one of them set the field: leave it out here, or have " + strings.Join(writers, " and ") + " ignore it", rivals
}
