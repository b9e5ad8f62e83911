package report

import "testing"

func TestVerdictsFollowTheMedianAndOwnUpToTheSpread(t *testing.T) {
	for _, c := range []struct {
		target       Target
		ours, theirs []float64
		want         string
	}{
		{Target{}, []float64{1}, []float64{2}, ""},
		{TimesLess(10), []float64{1, 1, 1}, []float64{10, 11, 12}, "met"},
		{TimesLess(10), []float64{1, 1, 2}, []float64{10, 11, 12}, "met, within the spread"},
		{TimesLess(10), []float64{1, 2, 2}, []float64{10, 11, 12}, "**missed**, within the spread"},
		{NoMore(), []float64{3}, []float64{2}, "**missed**"},
		{AtMostTimes(2), []float64{4}, []float64{2}, "met"},
		{AtMost(0, "none"), []float64{0, 0, 0}, nil, "met"},
		{AtMost(0, "none"), []float64{1, 1, 1}, nil, "**missed**"},
		{AtLeast(3, "3"), []float64{2, 4, 4}, nil, "met, within the spread"},
		{AtLeast(3, "3"), []float64{2}, nil, "**missed**"},
	} {
		if got := (Row{Target: c.target, Samples: [][]float64{c.ours, c.theirs}}).verdict(); got != c.want {
			t.Errorf("%v against %v, for %q: got %q, want %q", c.ours, c.theirs, c.target.Text, got, c.want)
		}
	}
}
