package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/settle-k8s/settle/internal/observe/explain"
)

// Status describes a manager for a person.
func Status(o explain.Overview) string {
	var t text
	t.linef("%s, running for %s", o.Name, between(o.Started, o.Now))
	if o.Stale != "" {
		t.linef("Stale: %s", o.Stale)
	}
	if o.DryRun {
		t.linef("Dry run: it persists nothing, and its writes are what it would change.")
	}
	if o.Lease != nil {
		t.linef("Lease %s, as %s: %s", o.Lease.Name, o.Lease.Identity, standing(o.Lease))
	}
	t.controllers(o.Controllers)
	t.caches(o)

	t.diagnoses(o.Diagnoses, o.Now)
	open := 0
	for _, c := range o.Controllers {
		for _, n := range c.Diagnoses {
			open += n
		}
	}
	if open > len(o.Diagnoses) {
		t.blank()
		t.linef("Those are the oldest %d of %d open diagnoses.", len(o.Diagnoses), open)
	} else if len(o.Diagnoses) == 0 {
		t.blank()
		t.linef("No diagnosis is open.")
	}
	return t.out.String()
}

func standing(l *explain.Lease) string {
	switch {
	case len(l.Held) == 0:
		return join(": ", "not held", l.Waiting)
	case l.Shards > 1:
		return fmt.Sprintf("holds shards %v of %d", l.Held, l.Shards)
	}
	return "held"
}

func (t *text) controllers(all []explain.Controller) {
	rows := [][]string{{"CONTROLLER", "KIND", "RUNNING", "QUEUED", "BACKGROUND", "PASSES", "OBJECTS"}}
	var running []string
	for _, c := range all {
		var objects []string
		for _, condition := range slices.Sorted(maps.Keys(c.Objects)) {
			if n := c.Objects[condition]; n > 0 {
				objects = append(objects, fmt.Sprintf("%d %s", n, condition))
			}
		}
		rows = append(rows, []string{
			c.Name, cmp.Or(c.Kind, "(task)"), fmt.Sprintf("%d/%d", len(c.Running), c.Workers), strconv.Itoa(c.Fresh),
			strconv.Itoa(c.Background), strconv.FormatUint(c.Passes, 10), cmp.Or(strings.Join(objects, ", "), "none"),
		})
		for _, r := range c.Running {
			running = append(running, fmt.Sprintf("%s (controller %s), for %s", displayName(r.Object, c.Name), c.Name, elapsed(r.Seconds)))
		}
	}
	t.table(rows)
	t.section("Running now", running)
}

func (t *text) caches(o explain.Overview) {
	rows := [][]string{{"CACHE", "VERSION", "OBJECTS", "SIZE", "RELISTS", "LAST CONTACT", "SCOPE"}}
	var problems []string
	for _, c := range o.Caches {
		contact := "never"
		if !c.LastContact.IsZero() {
			contact = between(c.LastContact, o.Now) + " ago"
		}
		rows = append(rows, []string{
			c.Kind, join("/", c.Group, c.Version), strconv.Itoa(c.Objects), size(c.Bytes),
			strconv.FormatUint(c.Relists, 10), contact, cmp.Or(c.Scope, "everything"),
		})
		if c.Problem != "" {
			problems = append(problems, c.Kind+": "+c.Problem)
		}
	}
	t.table(rows)
	t.linef("Kept decoded: %d in %s, with %d hits and %d misses.", o.HotSet.Objects, size(o.HotSet.Bytes), o.HotSet.Hits, o.HotSet.Misses)
	t.section("Caches in trouble", problems)
}
