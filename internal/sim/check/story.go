package check

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// A short story has its first lines, those around the fault, and its last.
	openingLines = 3
	linesAround  = 6
	closingLines = 12

	maxLineLength = 240
)

type actor string

const (
	byTest       actor = "test"
	byController actor = "controller"
	byCluster    actor = "cluster"
	byFault      actor = "FAULT"
	byLog        actor = "log"
)

// A story is what happened in a run. It names the fields that changed, and never their values.
type story struct {
	start time.Time
	lines []*line
}

type line struct {
	at            time.Duration
	by            actor
	text, outcome string
}

func (s *story) add(by actor, text string) *line {
	l := &line{at: time.Since(s.start), by: by, text: text}
	s.lines = append(s.lines, l)
	return l
}

func (r *Run) note(by actor, format string, args ...any) {
	r.locked(func() { r.story.add(by, fmt.Sprintf(format, args...)) })
}

func (r *Run) noteFault(format string, args ...any) { r.note(byFault, format, args...) }

// tell returns the whole story of a run that has ended.
func (r *Run) tell() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.checker.secrets.Text(r.story.tell(true))
}

func (s *story) tell(whole bool) string {
	lines := s.withoutRepeats()
	fault := slices.IndexFunc(lines, func(l line) bool { return l.by == byFault })
	var text strings.Builder
	skipped := 0
	for i, l := range lines {
		nearFault := fault >= 0 && fault-linesAround <= i && i <= fault+linesAround
		if !whole && !nearFault && i >= openingLines && i < len(lines)-closingLines {
			skipped++
			continue
		}
		if skipped > 0 {
			fmt.Fprintf(&text, "%12s  (%d more)\n", "…", skipped)
			skipped = 0
		}
		fmt.Fprintf(&text, "%12v  %-10s  %s", l.at.Round(time.Millisecond), l.by, l.text)
		if l.outcome != "" {
			text.WriteString(": " + l.outcome)
		}
		text.WriteByte('\n')
	}
	return text.String()
}

// withoutRepeats folds each series of equal lines, such as a poll, into its first.
func (s *story) withoutRepeats() (lines []line) {
	for i := 0; i < len(s.lines); {
		first, n := *s.lines[i], 0
		for ; i < len(s.lines) && s.lines[i].by == first.by && s.lines[i].text == first.text && s.lines[i].outcome == first.outcome; i++ {
			n++
		}
		if n > 1 {
			first.text += fmt.Sprintf(" (%d times)", n)
		}
		lines = append(lines, first)
	}
	return lines
}

// shortenLines comes after redaction, which would miss a value that was cut in two.
func shortenLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, l := range lines {
		if strings.HasPrefix(l, "  ") && len(l) > maxLineLength {
			lines[i] = strings.ToValidUTF8(l[:maxLineLength], "") + "…"
		}
	}
	return strings.Join(lines, "\n")
}

// some joins the first few items, and counts the rest.
func some(items []string, most int, separator string) string {
	if len(items) > most {
		items = append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(items, separator)
}
