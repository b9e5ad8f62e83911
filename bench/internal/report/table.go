package report

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Table returns rows as a Markdown table that also reads well as text. Empty columns are left out.
func Table(contenders []string, rows []Row) string {
	lines := [][]string{slices.Concat([]string{"Measure"}, contenders, []string{"Target", "Verdict"})}
	for _, r := range rows {
		line := []string{r.Title}
		for i := range contenders {
			line = append(line, r.cell(i))
		}
		lines = append(lines, append(line, r.Target.Text, r.verdict()))
	}

	widths := make([]int, len(lines[0]))
	for _, line := range lines[1:] {
		for i, cell := range line {
			if cell != "" {
				widths[i] = max(widths[i], utf8.RuneCountInString(cell), utf8.RuneCountInString(lines[0][i]))
			}
		}
	}
	var rule []string
	for _, width := range widths {
		rule = append(rule, strings.Repeat("-", width))
	}
	var table strings.Builder
	for _, line := range slices.Insert(lines, 1, rule) {
		for i, cell := range line {
			if widths[i] > 0 {
				fmt.Fprintf(&table, "| %-*s ", widths[i], cell)
			}
		}
		table.WriteString("|\n")
	}
	return table.String()
}

// cell shows a contender's median and range, and how settle compares with it.
func (r Row) cell(contender int) string {
	samples := r.Samples[contender]
	if len(samples) == 0 {
		return ""
	}
	text := r.Unit.Format(Median(samples))
	if low, high := slices.Min(samples), slices.Max(samples); low != high {
		divisor, _ := r.Unit.scale(Median(samples))
		text += fmt.Sprintf(" (%s–%s)", number(low/divisor), number(high/divisor))
	}
	if gain, ok := r.gain(contender); ok && contender > 0 && r.Unit != Factor {
		text += "; settle " + comparison(gain)
	}
	return text
}

func comparison(gain float64) string {
	switch {
	case gain > 1:
		return number(gain) + "× less"
	case gain < 1:
		return number(1/gain) + "× more"
	}
	return "the same"
}
