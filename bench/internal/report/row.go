// Package report turns samples into tables, verdicts and charts.
package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// A Row is one quantity, as each contender gave it in each run.
type Row struct {
	Title  string
	Unit   Unit
	Target Target
	// Samples are by contender: settle, the one that targets refer to, then any others.
	// A contender that was not measured has none.
	Samples [][]float64
}

// A Target is what settle's median should be. The zero value asks for nothing.
type Target struct {
	Text string
	// With a gain, the peer's median should be at least that many times settle's.
	// Without, settle's should lie between low and high.
	gain, low, high float64
}

// TimesLess asks for the peer's figure divided by n, or less.
func TimesLess(n float64) Target { return Target{Text: fmt.Sprintf("%g× less", n), gain: n} }

// NoMore asks for the peer's figure, or less.
func NoMore() Target { return Target{Text: "no more", gain: 1} }

// Less asks for less than the peer's figure.
func Less() Target { return Target{Text: "less", gain: math.Nextafter(1, 2)} }

// AtMostTimes allows the peer's figure multiplied by n.
func AtMostTimes(n float64) Target {
	return Target{Text: fmt.Sprintf("at most %g× more", n), gain: 1 / n}
}

// AtMost sets a ceiling that does not depend on the peer.
func AtMost(limit float64, text string) Target { return Target{Text: text, high: limit} }

// AtLeast sets a floor that does not depend on the peer.
func AtLeast(limit float64, text string) Target {
	return Target{Text: text, low: limit, high: math.Inf(1)}
}

// gain returns how many times settle's median that of a contender is.
func (r Row) gain(contender int) (ratio float64, ok bool) {
	if contender >= len(r.Samples) || len(r.Samples[0]) == 0 || len(r.Samples[contender]) == 0 {
		return 0, false
	}
	ratio = Median(r.Samples[contender]) / Median(r.Samples[0])
	return ratio, ratio > 0 && !math.IsInf(ratio, 0)
}

// meets reports whether the target holds for one choice among settle's samples, and one among the peer's.
func (r Row) meets(ours, theirs func([]float64) float64) bool {
	value := ours(r.Samples[0])
	if r.Target.gain == 0 {
		return r.Target.low <= value && value <= r.Target.high
	}
	return value*r.Target.gain <= theirs(r.Samples[1])
}

func (r Row) verdict() string {
	if r.Target == (Target{}) {
		return ""
	}
	verdict := "**missed**"
	if r.meets(Median, Median) {
		verdict = "met"
	}
	// Another choice among the runs may have given the other verdict.
	if r.meets(slices.Min, slices.Max) != r.meets(slices.Max, slices.Min) {
		verdict += ", within the spread"
	}
	return verdict
}

// Median returns the middle of samples, of which there must be some.
func Median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Percentile returns the least sample that is no less than p percent of them.
func Percentile(samples []float64, p float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return sorted[max(int(math.Ceil(p/100*float64(len(sorted))))-1, 0)]
}

// A Unit says what samples count.
type Unit int

// The units.
const (
	Count Unit = iota
	Bytes
	Seconds
	Percent
	Factor
)

// scale returns the prefix that suits a value: what to divide by, and what to write after it.
func (u Unit) scale(value float64) (divisor float64, suffix string) {
	switch {
	case u == Bytes && value >= 1e6:
		return 1e6, " MB"
	case u == Bytes && value >= 1e3:
		return 1e3, " kB"
	case u == Bytes:
		return 1, " B"
	case u == Seconds && value >= 1:
		return 1, " s"
	case u == Seconds && value >= 1e-3:
		return 1e-3, " ms"
	case u == Seconds:
		return 1e-6, " µs"
	case u == Percent:
		return 1, "%"
	case u == Factor:
		return 1, "×"
	}
	return 1, ""
}

// Format writes a value with its unit.
func (u Unit) Format(value float64) string {
	divisor, suffix := u.scale(value)
	return number(value/divisor) + suffix
}

// number keeps three digits, or all those before the point.
func number(value float64) string {
	switch {
	case value >= 99.95 || value == math.Trunc(value):
		return Thousands(int(math.Round(value)))
	case value >= 9.995:
		return strconv.FormatFloat(value, 'f', 1, 64)
	}
	return strconv.FormatFloat(value, 'f', 2, 64)
}

// Thousands writes n with commas.
func Thousands(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Thousands(n/1000), n%1000)
}
