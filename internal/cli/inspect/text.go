package inspect

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/settle-k8s/settle/internal/observe/explain"
)

// A text is output in the making. Its methods escape all that they are given.
type text struct{ out strings.Builder }

func (t *text) linef(format string, args ...any) {
	t.out.WriteString(strings.TrimRight(escape(fmt.Sprintf(format, args...)), " ") + "\n")
}

func (t *text) blank() { t.out.WriteString("\n") }

// labelled writes lines in a column, with label beside the first.
func (t *text) labelled(label string, lines ...string) {
	for _, line := range lines {
		t.linef("  %-9s %s", label, line)
		label = ""
	}
}

// section writes lines under a heading, if there are any.
func (t *text) section(heading string, lines []string) {
	if len(lines) == 0 {
		return
	}
	t.blank()
	t.linef("%s", heading)
	for _, line := range lines {
		t.linef("  %s", line)
	}
}

func (t *text) table(rows [][]string) {
	t.blank()
	columns := tabwriter.NewWriter(&t.out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = escape(cell)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // a Builder cannot fail
}

func (t *text) diagnoses(open []explain.Diagnosis, now time.Time) {
	for _, d := range open {
		t.blank()
		t.linef("! %s: %s (controller %s, for %s)", d.Problem, displayName(d.Object, d.Controller), d.Controller, between(d.Since, now))
		t.linef("  %s", d.Message)
		t.linef("  Fix: %s", d.Fix)
	}
}

func displayName(ref explain.Ref, controller string) string {
	if ref == (explain.Ref{}) {
		return "Task " + controller
	}
	return ref.String()
}

// join leaves out the parts that are empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// andMore ends a list of which left items were not recorded.
func andMore(lines []string, indent string, left int) []string {
	if left > 0 {
		return append(lines, fmt.Sprintf("%sand %d more", indent, left))
	}
	return lines
}

// between takes both times from the operator, whose clock may differ from this one.
func between(from, to time.Time) string { return duration.HumanDuration(max(0, to.Sub(from))) }

func elapsed(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	switch {
	case d < time.Millisecond:
		return "<1ms"
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	}
	return d.Round(100 * time.Millisecond).String()
}

func size(bytes int) string {
	switch {
	case bytes < 1<<10:
		return fmt.Sprintf("%d B", bytes)
	case bytes < 1<<20:
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}
