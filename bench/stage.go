package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"time"

	"k8s.io/client-go/discovery"

	"github.com/settle-k8s/settle/internal/dev/controlplane"
)

// A stage is the real API server with its data, and the recordings that were made of it.
type stage struct {
	plan     plan
	progress io.Writer
	began    time.Time

	plane   *controlplane.ControlPlane
	release string // of Kubernetes
	*seeder
	recordings map[string]*recording // by kind
	families   map[familyID]*family
}

// results holds samples by metric, as "scenario/name", and by contender.
type results map[string][][]float64

func newStage(ctx context.Context, p plan, progress io.Writer) (_ *stage, err error) {
	s := &stage{plan: p, progress: progress, began: time.Now(), recordings: map[string]*recording{}, families: map[familyID]*family{}}
	if s.plane, err = controlplane.Start(ctx, controlplane.Options{Bare: true, Progress: progress}); err != nil {
		return nil, err
	}
	if s.seeder, err = newSeeder(ctx, s.plane.Config()); err == nil {
		s.release, err = s.serverRelease()
	}
	if err != nil {
		return nil, errors.Join(err, s.plane.Stop())
	}
	return s, nil
}

func (s *stage) serverRelease() (string, error) {
	client, err := discovery.NewDiscoveryClientForConfig(s.plane.Config())
	if err != nil {
		return "", err
	}
	version, err := client.ServerVersion()
	if err != nil {
		return "", err
	}
	return version.GitVersion, nil
}

func (s *stage) say(format string, args ...any) {
	fmt.Fprintf(s.progress, "%6s  %s\n", time.Since(s.began).Round(time.Second), fmt.Sprintf(format, args...))
}

// alternate takes the contenders through each scenario in turn. Each run starts with another
// contender, so that none always finds the server as the same predecessor left it.
func (s *stage) alternate(ctx context.Context, chosen []scenario) (results, error) {
	all := results{}
	for _, sc := range chosen {
		for _, k := range sc.needs {
			if err := s.seed(ctx, k); err != nil {
				return all, fmt.Errorf("creating %s: %w", k.title, err)
			}
		}
		s.say("Measuring %s", sc.name)
		field, measured := s.plan.contenders(), results{}
		for run := range min(s.plan.Runs, cmp.Or(sc.maxRuns, s.plan.Runs)) {
			for turn := range field {
				i := (run + turn) % len(field)
				if sc.settleOnly && i > 0 || s.plan.Quick && i > 1 {
					continue
				}
				if err := s.spawn(ctx, sc, field[i], func(metric string, value float64) { measured.add(sc.name+"/"+metric, i, len(field), value) }); err != nil {
					return all, fmt.Errorf("%s in scenario %s: %w", field[i].name, sc.name, err)
				}
			}
		}
		maps.Copy(all, measured)
	}
	return all, nil
}

func (s *stage) seed(ctx context.Context, k kind) error {
	if _, done := s.meanBytes[k.name]; done {
		return nil
	}
	s.say("Creating %d %s", s.plan.seeded(), k.title)
	return s.fill(ctx, k, s.plan.seeded())
}

func (r results) add(metric string, contender, contenders int, value float64) {
	if r[metric] == nil {
		r[metric] = make([][]float64, contenders)
	}
	r[metric][contender] = append(r[metric][contender], value)
}
