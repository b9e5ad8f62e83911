package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
)

// trialVariable holds a trial, as JSON, in the environment of the process that is to run it.
const trialVariable = "SETTLE_BENCH_TRIAL"

// A trial is one measurement of one contender. Each runs in a fresh process.
type trial struct {
	Kubeconfig                   string
	Contender, Kind, Measurement string
	Objects                      int
}

// alternate runs a trial for each contender in turn, several times over, and returns each one's samples.
func alternate(ctx context.Context, t trial, runs int) ([][]float64, error) {
	samples := make([][]float64, len(contenders()))
	for range runs {
		for i, c := range contenders() {
			t.Contender = c.name
			sample, err := t.spawn(ctx)
			if err != nil {
				return nil, fmt.Errorf("measuring %s of %s: %w", t.Measurement, c.name, err)
			}
			samples[i] = append(samples[i], sample)
		}
	}
	return samples, nil
}

func (t trial) spawn(ctx context.Context) (sample float64, err error) {
	self, selfErr := os.Executable()
	encoded, encodeErr := json.Marshal(t)
	if err := errors.Join(selfErr, encodeErr); err != nil {
		return 0, err
	}
	child := exec.CommandContext(ctx, self)
	child.Env = append(os.Environ(), trialVariable+"="+string(encoded))
	child.Stderr = os.Stderr
	output, err := child.Output()
	if err == nil {
		err = json.Unmarshal(output, &sample)
	}
	return sample, err
}

// serveTrial is the child's side of spawn.
func serveTrial(ctx context.Context, encoded string, out io.Writer) error {
	var t trial
	if err := json.Unmarshal([]byte(encoded), &t); err != nil {
		return fmt.Errorf("reading %s: %w", trialVariable, err)
	}
	c := slices.IndexFunc(contenders(), func(c contender) bool { return c.name == t.Contender })
	m := slices.IndexFunc(measurements(), func(m measurement) bool { return m.name == t.Measurement })
	k := slices.Index(kindNames(), t.Kind)
	if min(c, m, k) < 0 {
		return fmt.Errorf("%s names no known trial; unset it", trialVariable)
	}
	cfg, err := clientcmd.BuildConfigFromFlags("", t.Kubeconfig)
	if err != nil {
		return err
	}
	return withSubject(ctx, cfg, contenders()[c], func(ctx context.Context, s *subject) error {
		sample, err := measurements()[m].take(ctx, s, kinds()[k], t.Objects)
		if err != nil {
			return err
		}
		return json.NewEncoder(out).Encode(sample)
	})
}
