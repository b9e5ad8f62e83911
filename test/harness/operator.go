package harness

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"sync/atomic"

	dto "github.com/prometheus/client_model/go"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/internal/testenv"
)

// An Operator is a manager under test, behind a fault injector of its own.
type Operator struct {
	*settle.Manager
	*faults.Injector
	Log *testenv.Transcript // at debug level; a test that fails prints it

	env     *Env
	cancel  context.CancelFunc
	done    chan struct{} // closed once err is set
	err     error         // what Run returned
	stopped atomic.Bool   // the test has called Stop, so err is its to judge
}

// A Constructor makes a manager, as [settle.NewManager] does.
type Constructor func(*rest.Config, settle.Options) (*settle.Manager, error)

// NewOperator returns an operator that is yet to start. Unless changes say
// otherwise, it is named "operator" and sees only the test's namespace.
func (e *Env) NewOperator(construct Constructor, cfg *rest.Config, changes ...func(*settle.Options)) *Operator {
	e.Helper()
	o := &Operator{Injector: faults.New(), Log: &testenv.Transcript{}, env: e}
	opts := settle.Options{Name: "operator", Scheme: e.opts.Scheme, Namespaces: []string{e.NS}}
	opts.Logger = slog.New(slog.NewTextHandler(o.Log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	for _, change := range changes {
		change(&opts)
	}
	var err error
	o.Manager, err = construct(o.Wrap(cfg), opts)
	e.OK(err)
	return o
}

// Launch runs the manager in the background, and returns at once. The manager
// stops with the test. An error from it fails the test, unless Stop returned it.
func (o *Operator) Launch() *Operator {
	ctx, cancel := context.WithCancel(context.Background())
	o.cancel, o.done = cancel, make(chan struct{})
	go func() {
		defer close(o.done)
		o.err = o.Run(ctx)
	}()
	o.env.Cleanup(func() {
		if !o.stopped.Load() {
			if err := o.Stop(); err != nil {
				o.env.Errorf("the operator failed: %v", err)
			}
		}
		if o.env.Failed() {
			o.env.Logf("the operator's log:\n%s\nits writes: %v", o.Log, o.Writes())
		}
	})
	return o
}

// Start is Launch, but returns only once the manager runs.
func (o *Operator) Start() *Operator {
	o.env.Helper()
	running := make(chan struct{})
	o.env.OK(o.Go("started", func(context.Context) error { close(running); return nil }))
	o.Launch()
	select {
	case <-running:
	case <-o.done:
		o.env.Fatalf("the operator did not start: %v", o.Stop())
	}
	return o
}

// Stop ends the manager, and returns what Run did. It may be called again.
func (o *Operator) Stop() error {
	o.stopped.Store(true)
	o.cancel()
	<-o.done
	return o.err
}

// Writes returns the operator's writes, Events aside.
func (o *Operator) Writes() []faults.Request {
	return o.Requests(faults.Match{Verb: faults.Write, If: func(r faults.Request) bool { return r.Resource != "events" }})
}

// AwaitLog waits until the log holds each of the phrases.
func (o *Operator) AwaitLog(phrases ...string) {
	o.env.Helper()
	o.env.Eventually(func() error { return Says(o.Log, phrases...) })
}

// Address waits for one of the operator's servers, named as in its log, and returns where it listens.
func (o *Operator) Address(server string) string {
	o.env.Helper()
	return Address(o.env, o.Log, server)
}

// Address waits until log tells where the named server listens.
func Address(t Test, log fmt.Stringer, server string) (address string) {
	t.Helper()
	serving := regexp.MustCompile(`"Serving ` + server + `" address=(\S+)`)
	t.base().Eventually(func() error {
		found := serving.FindStringSubmatch(log.String())
		if found == nil {
			return errors.New("it does not serve " + server)
		}
		address = found[1]
		return nil
	})
	return address
}

// Metric returns the sum of a counter's or a gauge's series that have all the label values.
func (o *Operator) Metric(name string, values ...string) (sum float64) {
	o.env.Helper()
	families, err := o.Metrics().Gather()
	o.env.OK(err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			lacks := func(value string) bool {
				return !slices.ContainsFunc(m.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == value })
			}
			if family.GetName() == name && !slices.ContainsFunc(values, lacks) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return sum
}

// Reports returns an error unless Metric is want.
func (o *Operator) Reports(name string, want float64, values ...string) error {
	return Equal(fmt.Sprint(name, values), o.Metric(name, values...), want)
}

func (o *Operator) base() *Operator { return o }

// Sees waits until the cache of o, which is or embeds an [*Operator], has obj's version.
func Sees[T settle.Object](o interface{ base() *Operator }, obj T) {
	e, cache := o.base().env, o.base().Client()
	e.Helper()
	e.Eventually(func() error {
		cached, err := settle.Get[T](e.Context(), cache, settle.KeyOf(obj))
		if err != nil {
			return err
		}
		return Equal("resourceVersion", cached.GetResourceVersion(), obj.GetResourceVersion())
	})
}
