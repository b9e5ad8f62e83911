package report

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

const (
	green, red, grey, ink = "#2a7f62", "#c2452d", "#d5d9de", "#24292f"
	chartWidth            = 960
)

type svg struct{ strings.Builder }

func newSVG(height float64, title string) *svg {
	s := new(svg)
	fmt.Fprintf(s, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %.0f" font-family="sans-serif" font-size="13" fill="%s">`+"\n", chartWidth, height, ink)
	fmt.Fprintf(s, "<title>%s</title>\n", html.EscapeString(title))
	s.rect(0, 0, chartWidth, height, "white")
	s.text(chartWidth/2, 22, "middle", title)
	return s
}

func (s *svg) rect(x, y, width, height float64, colour string) {
	fmt.Fprintf(s, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"/>`+"\n", x, y, width, height, colour)
}

func (s *svg) text(x, y float64, anchor, text string) {
	fmt.Fprintf(s, `<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(text))
}

func (s *svg) end() string { return s.String() + "</svg>\n" }

// Chart draws, for each row whose target is a ratio, how settle compares with the peer.
func Chart(peer string, rows []Row) string {
	const left, right, top, step = 470.0, 860.0, 48.0, 24.0
	rows = slices.DeleteFunc(slices.Clone(rows), func(r Row) bool {
		_, ok := r.gain(1)
		return !ok || r.Target.gain == 0
	})
	low, high := 0.2, 20.0
	for _, r := range rows {
		gain, _ := r.gain(1)
		low, high = min(low, gain), max(high, gain)
	}
	x := func(gain float64) float64 { return left + (right-left)*math.Log(gain/low)/math.Log(high/low) }
	bottom := top + step*float64(len(rows))

	s := newSVG(bottom+32, "settle against "+peer+". Right is better, the mark is the target, and red misses it.")
	for _, gain := range []float64{0.25, 1, 4, 16, 64, 256} {
		if gain <= high {
			s.rect(x(gain), top-4, 1, bottom-top+4, grey)
			s.text(x(gain), bottom+18, "middle", comparison(gain))
		}
	}
	for i, r := range rows {
		gain, _ := r.gain(1)
		y, colour := top+step*float64(i), red
		if r.meets(Median, Median) {
			colour = green
		}
		s.text(left-12, y+13, "end", strings.ReplaceAll(r.Title, "`", ""))
		s.rect(x(min(gain, 1)), y+2, max(math.Abs(x(gain)-x(1)), 1), 14, colour)
		s.rect(x(r.Target.gain)-1, y-1, 2, 20, ink)
		s.text(chartWidth-8, y+13, "end", comparison(gain))
	}
	return s.end()
}

// Series draws values, taken at even intervals, as columns that start at zero.
func Series(title string, unit Unit, values []float64, first, last string) string {
	const left, right, top, bottom = 80.0, 940.0, 44.0, 220.0
	s := newSVG(bottom+30, title)
	highest, width := slices.Max(values), (right-left)/float64(len(values))
	for _, share := range []float64{0, 0.5, 1} {
		y := bottom - share*(bottom-top)
		s.rect(left, y, right-left, 1, grey)
		s.text(left-8, y+4, "end", unit.Format(share*highest))
	}
	for i, value := range values {
		height := value / highest * (bottom - top)
		s.rect(left+width*float64(i), bottom-height, width*0.8, height, green)
	}
	s.text(left, bottom+18, "start", first)
	s.text(right, bottom+18, "end", last)
	return s.end()
}
