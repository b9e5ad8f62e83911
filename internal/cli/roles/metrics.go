package roles

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// metrics are those that playbooks have defined, by name.
type metrics struct {
	mu      sync.Mutex
	defined map[string]prometheus.Collector
}

// A number may be in quotes, as a template leaves it.
type number float64

func (n *number) UnmarshalJSON(text []byte) error {
	if len(text) > 0 && text[0] == '"' {
		text = text[1:]
	}
	_, err := fmt.Sscanf(string(text), "%g", (*float64)(n))
	return err
}

type metricArgs struct {
	Name, Description string

	Counter *struct {
		Increment bool
		Add       number
	}
	Gauge *struct {
		Set                  *number
		Increment, Decrement bool
		Add, Subtract        number
		SetToCurrentTime     bool `json:"set_to_current_time"`
	}
	Histogram, Summary *struct{ Observe *number }
}

func (a *actions) metric(_ context.Context, args metricArgs, _ bool) (_ reply, err error) {
	opts := prometheus.Opts{Name: args.Name, Help: args.Description}
	step := map[bool]number{true: 1}
	switch c, g := args.Counter, args.Gauge; {
	case c != nil && c.Add < 0:
		err = errors.New("a counter cannot go down; use a gauge")
	case c != nil:
		err = update(a, args.Name, prometheus.NewCounter(prometheus.CounterOpts(opts)), func(m prometheus.Counter) { m.Add(float64(c.Add + step[c.Increment])) })
	case g != nil:
		err = update(a, args.Name, prometheus.NewGauge(prometheus.GaugeOpts(opts)), func(m prometheus.Gauge) {
			if g.SetToCurrentTime {
				m.SetToCurrentTime()
			} else if g.Set != nil {
				m.Set(float64(*g.Set))
			}
			m.Add(float64(g.Add - g.Subtract + step[g.Increment] - step[g.Decrement]))
		})
	case args.Histogram != nil:
		err = update(a, args.Name, prometheus.NewHistogram(prometheus.HistogramOpts{Name: opts.Name, Help: opts.Help}), observe[prometheus.Histogram](args.Histogram.Observe))
	case args.Summary != nil:
		err = update(a, args.Name, prometheus.NewSummary(prometheus.SummaryOpts{Name: opts.Name, Help: opts.Help}), observe[prometheus.Summary](args.Summary.Observe))
	default:
		err = errors.New("osdk_metric needs a counter, a gauge, a histogram or a summary")
	}
	return reply{Changed: true}, err
}

func observe[M prometheus.Observer](value *number) func(M) {
	return func(m M) {
		if value != nil {
			m.Observe(float64(*value))
		}
	}
}

// update changes the metric of a name, which is fresh if there is none yet.
func update[M prometheus.Collector](a *actions, name string, fresh M, change func(M)) error {
	m := &a.metrics
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.defined[name] == nil {
		if err := a.manager.Metrics().Register(fresh); err != nil {
			return err
		}
		m.defined[name] = fresh
	}
	if fmt.Sprintf("%T", m.defined[name]) != fmt.Sprintf("%T", fresh) { // a gauge has a counter's methods
		return fmt.Errorf("%s is a metric of another type; choose another name", name)
	}
	change(m.defined[name].(M))
	return nil
}
