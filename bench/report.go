package main

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"text/tabwriter"
)

// A row holds the samples of one measurement, in the order of contenders().
type row struct {
	title, unit string
	samples     [][]float64
}

func report(out io.Writer, rows []row) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "%s, %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	for _, r := range rows {
		fmt.Fprintf(table, "\n%s\n\tmedian of %d\trange\ttimes settle's\n", r.title, len(r.samples[0]))
		for i, c := range contenders() {
			samples := r.samples[i]
			fmt.Fprintf(table, "  %s\t%.0f %s\t%.0f to %.0f\t%.1f\n",
				c.name, median(samples), r.unit, slices.Min(samples), slices.Max(samples), median(samples)/median(r.samples[0]))
		}
	}
	return table.Flush()
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
