package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A problem is what is wrong with a run. The zero value is none.
type problem struct {
	// name says which rule is broken and where, with no values. Runs that
	// share it are taken to share a cause.
	name string
	text string
}

func (p problem) exists() bool { return p.name != "" }

// The rules that start the names of problems.
const (
	ruleDiffers    = "differs"
	ruleUnstable   = "unstable"
	ruleUnsettled  = "unsettled"
	rulePanic      = "panic"
	rulePermission = "permission"
)

func newProblem(rule, where, format string, args ...any) problem {
	return problem{strings.TrimSuffix(rule+": "+where, ": "), fmt.Sprintf(format, args...)}
}

func (p problem) after(intro string) problem {
	if p.exists() {
		p.text = intro + "\n" + p.text
	}
	return p
}

var formatVerb = regexp.MustCompile(`%[-+# \d.\[\]]*[a-zA-Z]`)

// worded names a problem by the first words of its format.
func worded(format string, args ...any) problem {
	const most = 8
	line, _, _ := strings.Cut(format, "\n")
	words := wordsOf(formatVerb.ReplaceAllString(line, " "))
	return newProblem("failed", strings.ToLower(strings.Join(words[:min(len(words), most)], " ")), format, args...)
}

// A Failure is a run that went wrong.
type Failure struct {
	Name    string `json:"name"` // for Options.Accepted
	Trial   string `json:"with"` // in words
	ID      string `json:"replay"`
	Problem string `json:"problem"`
	Story   string `json:"story"`
}

func (f *Failure) Error() string {
	text := f.Trial + ":\n" + strings.TrimRight(f.Problem, "\n") + "\n"
	if f.Story != "" {
		text += "\nWhat happened:\n" + f.Story
	}
	return text
}

func (f *Failure) breaks(rules ...string) bool {
	rule, _, _ := strings.Cut(f.Name, ":")
	return slices.Contains(rules, rule)
}

// A Finding is the failures of one name. It tells of the earliest in the plan, which is the simplest.
type Finding struct {
	*Failure
	Also     []string `json:"also,omitempty"` // the other trials, in words
	Accepted bool     `json:"accepted"`
	// Blocks says that a clean run did not get to its end, so that accepting this would leave nothing checked.
	Blocks bool `json:"-"`

	order int
}

func (f *Finding) Error() string {
	if len(f.Also) == 0 {
		return f.Failure.Error()
	}
	return f.Failure.Error() + "\nIt also happens:\n  " + some(f.Also, 3, "\n  ") + "\n"
}

// Findings are the distinct ways in which runs went wrong.
type Findings []*Finding

// Open returns those that are not accepted.
func (all Findings) Open() Findings {
	return slices.DeleteFunc(slices.Clone(all), func(f *Finding) bool { return f.Accepted })
}

func (all Findings) Error() string { return all.Text(func(*Finding) string { return "" }) }

// Text tells of each finding, and ends it with what advice returns.
func (all Findings) Text(advice func(*Finding) string) string {
	texts := make([]string, len(all))
	for i, f := range all {
		if texts[i] = f.Error() + advice(f); len(all) > 1 {
			texts[i] = fmt.Sprintf("Finding %d of %d. %s", i+1, len(all), texts[i])
		}
	}
	return strings.Join(texts, "\n\n")
}

// Named returns the finding of a name, or nil.
func (all Findings) Named(name string) *Finding {
	if i := slices.IndexFunc(all, func(f *Finding) bool { return f.Name == name }); i >= 0 {
		return all[i]
	}
	return nil
}

func (all Findings) sort() {
	slices.SortStableFunc(all, func(a, b *Finding) int { return cmp.Compare(a.order, b.order) })
}

// maxFindings ends a search whose report nobody would read to the end.
const maxFindings = 20

// found adds the failure of the trial that is at order in the plan.
func (c *checker) found(failure *Failure, order int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.report.Findings.Named(failure.Name)
	if f == nil {
		c.report.Findings = append(c.report.Findings, &Finding{Failure: failure, Accepted: slices.Contains(c.opts.Accepted, failure.Name), order: order})
		c.report.Incomplete = c.report.Incomplete || len(c.report.Findings.Open()) >= maxFindings
		return
	}
	if order < f.order {
		f.Failure, failure, f.order = failure, f.Failure, order
	}
	if failure.Trial != f.Trial && !slices.Contains(f.Also, failure.Trial) {
		f.Also = append(f.Also, failure.Trial)
	}
}

// Notes returns what a reader should know besides the findings.
func (r Report) Notes(opts Options) (notes []string) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	for _, name := range opts.Accepted {
		f := r.Findings.Named(name)
		note(f != nil && f.Accepted, "Accepted: %s", name)
		note(f == nil && opts.Replay == "" && !r.Incomplete, "No finding has the accepted name %q.", name)
	}
	note(r.Incomplete, "The search ended early, so there may be more to find.")
	note(r.Unreached > 0, "%d runs took another path than the clean run, and never met their fault.", r.Unreached)
	note(r.Unvaried, "The clean runs depend on when they start, so the steps were not varied.")
	for _, id := range r.Unconfirmed {
		note(true, "The run %q failed, but not when it was played again.", id)
	}
	note(r.Leaky > 0, "In %d of %d runs, goroutines were still waiting after the controller had returned.", r.Leaky, r.Runs)
	for _, name := range r.Unenforced {
		note(true, "The simulator stored the %s, but did not enforce it.", name)
	}
	return notes
}
