package inspect

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/settle-k8s/settle/internal/observe/explain"
)

// maxChildren keeps the diagnoses, which follow the children, on the first screen.
const maxChildren = 10

// Stories tells each story for a person, with at most its newest passes.
func Stories(stories []explain.Story, passes int) string {
	var t text
	for i, s := range stories {
		if i > 0 {
			t.blank()
		}
		t.story(s, passes)
	}
	return t.out.String()
}

func (t *text) story(s explain.Story, passes int) {
	t.linef("%s (controller %s)", displayName(s.Object.Object, s.Controller), s.Controller)
	if s.Stale != "" {
		t.labelled("Stale", s.Stale)
	}
	t.labelled("Note", s.Notes...)
	if s.Condition != "" || len(s.Notes) == 0 { // or else a note says why there is none
		t.labelled("State", cmp.Or(outcome(s.Condition, s.Reason, s.Message), "no pass has ended"))
	}
	t.labelled("Runs next", next(s.Next, s.Now)...)
	var children []string
	for _, child := range s.Children[:min(len(s.Children), maxChildren)] {
		children = append(children, child.String())
	}
	t.labelled("Children", andMore(children, "", len(s.Children)-len(children)+s.MoreChildren)...)
	t.labelled("Reads", reads(s.Dependencies)...)
	t.diagnoses(s.Diagnoses, s.Now)
	t.section("Changes that woke nothing", causes(s.Ignored))

	shown := s.Passes[:min(passes, len(s.Passes))]
	for _, p := range shown {
		t.blank()
		t.linef("Pass %d, %s ago, took %s", p.ID, between(p.Started, s.Now), elapsed(p.Seconds))
		t.labelled("Woken by", andMore(causes(p.Causes), "", p.MoreCauses)...)
		t.labelled("Read", andMore(reads(p.Reads), "", p.MoreReads)...)
		wrote := andMore(writes(p.Writes), "", p.MoreWrites)
		if p.MoreSkipped > 0 {
			wrote = append(wrote, fmt.Sprintf("and skipped %d more", p.MoreSkipped))
		}
		t.labelled("Wrote", wrote...)
		t.labelled("Outcome", outcome(p.Outcome, p.Reason, p.Message))
		if !p.Next.At.IsZero() {
			t.labelled("Next", next(p.Next, p.Started)...)
		}
	}
	if len(shown) < len(s.Passes) {
		t.blank()
		t.linef("To see all %d passes on record, add --passes=%[1]d.", len(s.Passes))
	}
}

func outcome(condition, reason, message string) string {
	if reason != "" && reason != condition {
		condition += " (" + reason + ")"
	}
	return join(": ", condition, message)
}

func next(n explain.Next, now time.Time) []string {
	switch {
	case !n.At.IsZero():
		return []string{fmt.Sprintf("%s (in %s)", n.Why, between(now, n.At))}
	case n.Why != "":
		return []string{n.Why}
	}
	return nil
}

func causes(all []explain.Cause) (lines []string) {
	for _, c := range all {
		lines = append(append(lines, waking(c)), diff(c.Diff)...)
	}
	return lines
}

func waking(c explain.Cause) string {
	if c.Object.Name == "" {
		return join(": ", occasion(c.Why), c.Object.Kind)
	}
	relation := map[explain.Why]string{explain.WhyChild: "its child", explain.WhyRead: "its dependency", explain.WhyWatch: "the watched"}[c.Why]
	author := strings.Join(c.Managers, ", ")
	if c.Own {
		author = "an earlier pass"
	} else if author == "" && c.Event == explain.Changed {
		author = "an unknown writer"
	}
	return join(" by ", join(" ", relation, c.Object.String(), cmp.Or(c.Event, "changed")), author)
}

func occasion(why explain.Why) string {
	switch why {
	case explain.WhyStart:
		return "the manager starting, or taking a Lease"
	case explain.WhyWake:
		return "a call of Manager.Wake"
	case explain.WhyRecheck:
		return "a recheck"
	case explain.WhyRetry:
		return "a retry"
	case explain.WhyNamespace:
		return "a namespace leaving the selector"
	case explain.WhyCluster:
		return "another cluster going down or coming up"
	case explain.WhyRecovered:
		return "the return of a kind that it could not read"
	default:
		return string(why)
	}
}

func reads(all []explain.Dependency) (lines []string) {
	for _, d := range all {
		var result string
		switch {
		case d.Error != "":
			result = "failed: " + d.Error
		case d.Verb == "list":
			result = fmt.Sprintf("%d found", d.Found)
		case d.Found == 0:
			result = "not found"
		}
		what := join(" ", d.Verb, d.Object.String())
		if d.Object.Name == "" && d.Object.Namespace != "" {
			what += " in " + d.Object.Namespace
		}
		if d.Untracked {
			what += " (untracked)"
		}
		lines = append(lines, join(": ", join(" ", what, d.Query), result))
	}
	return lines
}

func writes(all []explain.Write) (lines []string) {
	for _, w := range all {
		result := w.Result
		if w.DryRun {
			result += " (dry run)"
		}
		lines = append(lines, join(": ", join(" ", w.Verb, w.Object.String(), w.Subresource), result, w.Error))
		lines = append(lines, diff(w.Diff)...)
	}
	return lines
}

func diff(d explain.Diff) (lines []string) {
	for _, f := range d.Fields {
		switch {
		case f.Before == "" && f.After != "":
			lines = append(lines, fmt.Sprintf("  + %s: %s", f.Path, f.After))
		case f.Before != "" && f.After == "":
			lines = append(lines, fmt.Sprintf("  - %s: %s", f.Path, f.Before))
		default:
			lines = append(lines, "  ~ "+join(": ", f.Path, join(" → ", f.Before, f.After)))
		}
	}
	return andMore(lines, "  ", d.MoreFields)
}
