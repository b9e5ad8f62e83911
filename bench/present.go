package main

import (
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/settle-k8s/settle/bench/internal/report"
	"github.com/settle-k8s/settle/bench/internal/usage"
)

// A presentation is results as Markdown, and as SVG.
type presentation struct{ text, chart, chartDescription string }

func presentComparison(s *stage, all results) presentation {
	var names []string
	for _, c := range s.plan.contenders() {
		names = append(names, c.name)
	}
	var text strings.Builder
	var charted []report.Row
	text.WriteString(s.caption())
	for _, t := range tables(s.plan) {
		rows := all.measured(t.rows)
		if len(rows) > 0 {
			fmt.Fprintf(&text, "\n### %s\n\n%s", t.title, report.Table(names, rows))
		}
		charted = append(charted, rows...)
	}
	return presentation{text.String(), report.Chart(names[1]+"'s defaults", charted), "The ratios in the table of targets"}
}

// measured returns those of the rows that have samples.
func (all results) measured(rows []row) (measured []report.Row) {
	for _, r := range rows {
		if samples := all.samples(r); samples != nil {
			measured = append(measured, report.Row{Title: r.title, Unit: r.unit, Target: r.target, Samples: samples})
		}
	}
	return measured
}

// samples returns nil for a row whose scenario was not run.
func (all results) samples(r row) [][]float64 {
	samples, divisors := all[r.metric], all[r.over]
	if r.peers != "" && samples != nil {
		if all[r.peers] == nil { // there is nothing to hold it against
			return nil
		}
		samples = slices.Concat(samples[:1], all[r.peers][1:])
	}
	if r.over == "" || samples == nil {
		return samples
	}
	if divisors == nil {
		return nil
	}
	ratios := make([][]float64, len(samples))
	for contender := range samples {
		for run := range min(len(samples[contender]), len(divisors[contender])) {
			ratios[contender] = append(ratios[contender], samples[contender][run]/divisors[contender][run])
		}
	}
	return ratios
}

func (s *stage) caption() string {
	runs := fmt.Sprintf("Medians of %d, with the range in brackets", s.plan.Runs)
	if s.plan.Runs == 1 {
		runs = "One run of each"
	}
	text := fmt.Sprintf("%s, on %s, beside controller-runtime %s. The run took %v.\n",
		runs, s.hardware(), peerVersion(), time.Since(s.began).Round(time.Second))
	var sizes []string
	for _, k := range []kind{pods(), applications(), configMaps()} {
		if size, seeded := s.meanBytes[k.name]; seeded {
			sizes = append(sizes, k.title+" "+report.Bytes.Format(float64(size)))
		}
	}
	if sizes != nil {
		text += "Mean encoded sizes: " + strings.Join(sizes, ", ") + ".\n"
	}
	return text
}

func (s *stage) hardware() string { return usage.Machine() + ", Kubernetes " + s.release }

func peerVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "sigs.k8s.io/controller-runtime" {
				return module.Version
			}
		}
	}
	return "as in go.mod"
}
