package render

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"text/template"
	"time"
)

// The limits of one render.
const (
	maxBytes = 64 << 20 // of all that it prints and all that its functions return
	maxDepth = 200      // of templates within templates, and of values within values
	maxTime  = 20 * time.Second
	// stepCost is what a step counts for that makes nothing.
	stepCost = 16
)

// A render that goes over a limit fails with one of these.
var (
	ErrTooLarge = errors.New("the render is too large")
	ErrTooSlow  = errors.New("the render is too slow")
)

// A guard ends one render when that goes over a limit. Instrumented templates call it.
type guard struct {
	ctx      context.Context
	chart    *Chart
	deadline time.Time
	spent    float64
	foreign  []bool // for each template that is running, whether it or one around it is foreign text
	// err is why the render was ended. Helm's own error keeps only the text of it.
	err error
}

func (g *guard) funcs() template.FuncMap {
	return template.FuncMap{
		callTurn: func(size int) (string, error) { return "", g.spend(float64(size)) },
		callEnter: func(size int, foreign bool) (string, error) {
			if g.foreign = append(g.foreign, foreign || g.inForeignText()); len(g.foreign) > maxDepth {
				return "", g.stop(fmt.Errorf("%w: its templates are nested more than %d deep", ErrTooLarge, maxDepth))
			}
			return "", g.spend(float64(size))
		},
		callLeave: func() string {
			g.foreign = g.foreign[:len(g.foreign)-1]
			return ""
		},
		// A chart may pass its whole context around at no cost. Foreign text could double a list at each step.
		callMade:  func(v reflect.Value) (reflect.Value, error) { return v, g.spend(sizeOf(v, g.inForeignText())) },
		callShown: func(v reflect.Value) (reflect.Value, error) { return v, g.spend(sizeOf(v, true)) },
		callText:  g.text,
	}
}

func (g *guard) inForeignText() bool { return len(g.foreign) > 0 && g.foreign[len(g.foreign)-1] }

func (g *guard) text(source string) (string, error) {
	if err := g.spend(float64(len(source))); err != nil || !strings.Contains(source, "{{") {
		return source, err
	}
	if g.chart.own[source] {
		return instrument(source, ownText)
	}
	return instrument(source, foreignText)
}

func (g *guard) stop(err error) error {
	g.err = err
	return err
}

func (g *guard) spend(size float64) error {
	g.spent += size + stepCost
	return g.afford(0)
}

// afford returns nil if the render may go on to make size bytes more.
func (g *guard) afford(size float64) error {
	switch {
	case g.spent+size > maxBytes:
		return g.stop(fmt.Errorf("%w: it takes more than %d MiB", ErrTooLarge, maxBytes>>20))
	case time.Now().After(g.deadline):
		return g.stop(fmt.Errorf("%w: it takes more than %v", ErrTooSlow, maxTime))
	case g.ctx.Err() != nil:
		return g.stop(g.ctx.Err())
	}
	return nil
}

// sizeOf estimates the bytes of v, and if deep those of all within it. It stops counting beyond maxBytes.
func sizeOf(v reflect.Value, deep bool) (size float64) {
	var add func(v reflect.Value, depth int)
	add = func(v reflect.Value, depth int) {
		if v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		switch kind := v.Kind(); {
		case depth > maxDepth:
			size += maxBytes
		case kind == reflect.String, kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
			size += float64(v.Len())
		case kind == reflect.Slice:
			size += float64(v.Len() * stepCost)
			for i := 0; deep && i < v.Len() && size <= maxBytes; i++ {
				add(v.Index(i), depth+1)
			}
		case kind == reflect.Map && deep:
			for entry := v.MapRange(); size <= maxBytes && entry.Next(); size += stepCost {
				add(entry.Key(), depth+1)
				add(entry.Value(), depth+1)
			}
		}
	}
	add(v, 0)
	return size
}

// estimate returns the most that a call can cost, for the functions whose result or
// work can be far larger than their arguments. known is false for any other.
func estimate(function string) (cost func(args []reflect.Value) float64, known bool) {
	length := func(v reflect.Value) float64 { return float64(v.Len()) }
	number := func(v reflect.Value) float64 { return float64(v.Int()) }
	count := func(text reflect.Value, part string) float64 { return float64(strings.Count(text.String(), part) + 1) }
	items := func(list reflect.Value) float64 { return sizeOf(list, false) / stepCost }
	span := func(ends ...float64) float64 { return (slices.Max(ends) - slices.Min(ends)) * stepCost }
	cost, known = map[string]func(a []reflect.Value) float64{
		"repeat":    func(a []reflect.Value) float64 { return number(a[0]) * length(a[1]) },
		"indent":    func(a []reflect.Value) float64 { return number(a[0]) * count(a[1], "\n") },
		"until":     func(a []reflect.Value) float64 { return span(0, number(a[0])) },
		"untilStep": func(a []reflect.Value) float64 { return untilStepCost(number(a[0]), number(a[1]), number(a[2])) },
		"seq": func(a []reflect.Value) float64 {
			ends := []float64{1}
			for _, n := range a[0].Seq2() {
				ends = append(ends, number(n))
			}
			return span(ends...)
		},
		"randAlpha":       func(a []reflect.Value) float64 { return number(a[0]) * stepCost },
		"replace":         func(a []reflect.Value) float64 { return count(a[2], a[0].String()) * length(a[1]) },
		"regexReplaceAll": func(a []reflect.Value) float64 { return length(a[1]) * length(a[2]) },
		"wrapWith":        func(a []reflect.Value) float64 { return length(a[1]) * length(a[2]) },
		"split":           func(a []reflect.Value) float64 { return count(a[1], a[0].String()) * 4 * stepCost },
		"join":            func(a []reflect.Value) float64 { return length(a[0]) * items(a[1]) },
		"uniq":            func(a []reflect.Value) float64 { return items(a[0]) * items(a[0]) },
		"print":           func(a []reflect.Value) float64 { return sizeOf(a[0], true) },
		"printf":          func(a []reflect.Value) float64 { return printfCost(a[0].String(), sizeOf(a[1], true)) },
	}[costsLike(function)]
	return cost, known
}

func costsLike(function string) string {
	switch function {
	case "nindent":
		return "indent"
	case "randAlphaNum", "randAscii", "randNumeric", "randBytes":
		return "randAlpha"
	case "mustRegexReplaceAll", "regexReplaceAllLiteral", "mustRegexReplaceAllLiteral":
		return "regexReplaceAll"
	case "splitList":
		return "split"
	case "mustUniq":
		return "uniq"
	case "println", "cat", "quote", "squote", "concat", "html", "js", "urlquery":
		return "print"
	}
	return function
}

func untilStepCost(start, stop, step float64) float64 {
	if max(start, stop, step, -start, -stop, -step) > 1<<60 { // its counter could overflow, and never reach the end
		return maxBytes
	}
	return max(stop-start, start-stop) / max(step, -step, 1) * stepCost
}

// printfCost allows for widths, which fmt limits to seven digits, and for arguments that are used again.
func printfCost(format string, args float64) float64 {
	cost := args
	for _, verb := range strings.Split(format, "%")[1:] {
		flags := verb[:len(verb)-len(strings.TrimLeft(verb, "+-# .*[]0123456789"))]
		if strings.Contains(flags, "[") {
			cost += args
		}
		if strings.Contains(flags, "*") || len(flags) > 4 {
			cost += 1e7
		} else if flags != "" {
			cost += 1e4
		}
	}
	return cost
}
