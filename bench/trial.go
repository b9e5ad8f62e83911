package main

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"time"

	"k8s.io/client-go/rest"
)

// trialVariable is set in the environment of a process that is to run a trial.
const trialVariable = "SETTLE_BENCH_TRIAL"

const trialTimeout = 10 * time.Minute

// An order tells a fresh process which trial to run.
type order struct {
	Plan                plan
	Scenario, Contender string
	Host, Token         string
	CA, Cert, Key       []byte
	Namespace           string
}

// A note is what a trial sends back: a cue, which is answered once it is done, or else a sample.
type note struct {
	Cue    cue
	Metric string
	Value  float64
}

// spawn runs one trial in a process of its own.
func (s *stage) spawn(ctx context.Context, sc scenario, c contender, record func(metric string, value float64)) error {
	ctx, stop := context.WithTimeout(ctx, trialTimeout+2*s.plan.Churn)
	defer stop()
	set, err := sc.setUp(ctx, s, c)
	if err != nil {
		return err
	}
	if set.close != nil {
		defer set.close()
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.CommandContext(ctx, self)
	child.Env, child.Stderr = append(os.Environ(), trialVariable+"=1"), s.progress
	in, inErr := child.StdinPipe()
	out, outErr := child.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return err
	}

	to, from, server := gob.NewEncoder(in), gob.NewDecoder(out), set.server
	err = to.Encode(order{s.plan, sc.name, c.name, server.Host, server.BearerToken, server.CAData, server.CertData, server.KeyData, set.namespace})
	for err == nil {
		var n note
		switch err = from.Decode(&n); {
		case errors.Is(err, io.EOF):
			return child.Wait()
		case err != nil:
		case n.Cue == "":
			record(n.Metric, n.Value)
		case set.cues[n.Cue] == nil:
			err = fmt.Errorf("the scenario has no cue %q", n.Cue)
		default:
			if err = set.cues[n.Cue](ctx); err == nil {
				err = to.Encode(true)
			}
		}
	}
	stop()
	_ = child.Wait() // it was killed for err
	return err
}

// A trial is one contender's run of one scenario, seen from its own process.
type trial struct {
	plan
	contender contender
	column    int // the contender's place among them
	namespace string
	server    *rest.Config
	requests  requestCounts
	profile   *os.File // nil unless one is being taken

	to      *gob.Encoder
	from    *gob.Decoder
	sendErr error
}

// serveTrial is the other side of spawn.
func serveTrial(ctx context.Context, in io.Reader, out io.Writer) error {
	t := &trial{to: gob.NewEncoder(out), from: gob.NewDecoder(in)}
	var o order
	if err := t.from.Decode(&o); err != nil {
		return fmt.Errorf("%s is set, but no trial was ordered; unset it: %w", trialVariable, err)
	}
	c := slices.IndexFunc(o.Plan.contenders(), func(c contender) bool { return c.name == o.Contender })
	sc := slices.IndexFunc(scenarios(o.Plan), func(sc scenario) bool { return sc.name == o.Scenario })
	if min(c, sc) < 0 {
		return fmt.Errorf("there is no trial of %q in %q", o.Contender, o.Scenario)
	}
	t.plan, t.contender, t.column, t.namespace = o.Plan, o.Plan.contenders()[c], c, o.Namespace
	t.server = &rest.Config{
		Host: o.Host, BearerToken: o.Token, TLSClientConfig: rest.TLSClientConfig{CAData: o.CA, CertData: o.Cert, KeyData: o.Key},
		QPS: -1, WrapTransport: t.requests.wrap,
		DisableCompression: true, // settle would not ask for gzip on loopback, and client-go would
	}
	if err := t.startProfile(o.Scenario); err != nil {
		return err
	}
	err := scenarios(t.plan)[sc].measure(ctx, t)
	return errors.Join(err, t.sendErr, t.stopProfile())
}

// startProfile ends any CPU profile, and begins one of that name if the plan asks for them.
func (t *trial) startProfile(name string) (err error) {
	if err := t.stopProfile(); err != nil || t.Profiles == "" {
		return err
	}
	if t.profile, err = os.Create(filepath.Join(t.Profiles, fmt.Sprintf("%s-%d.pprof", name, t.column))); err != nil {
		return err
	}
	return pprof.StartCPUProfile(t.profile)
}

func (t *trial) stopProfile() error {
	profile := t.profile
	if profile == nil {
		return nil
	}
	pprof.StopCPUProfile()
	t.profile = nil
	return profile.Close()
}

// record reports a sample. Like cue, it is for one goroutine at a time.
func (t *trial) record(metric string, value float64) {
	t.sendErr = errors.Join(t.sendErr, t.to.Encode(note{Metric: metric, Value: value}))
}

// cue has the benchmark's process do something, and waits until it has.
func (t *trial) cue(c cue) error {
	if err := t.to.Encode(note{Cue: c}); err != nil {
		return err
	}
	return t.from.Decode(new(bool))
}
