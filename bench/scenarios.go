package main

import (
	"context"

	"k8s.io/client-go/rest"
)

// A scenario is what one process does with one contender.
type scenario struct {
	name string
	// needs is the test data that the real server must hold.
	needs []kind
	// settleOnly leaves out the other contenders.
	settleOnly bool
	// maxRuns limits the runs of a slow scenario, if it is not zero.
	maxRuns int
	// prepare runs in the benchmark's process before each trial, and measure in the trial's.
	prepare func(context.Context, *stage) (setting, error)
	measure func(context.Context, *trial) error
	// prepareFor takes the place of prepare if the setting depends on the contender.
	prepareFor func(context.Context, *stage, contender) (setting, error)
}

func (sc scenario) setUp(ctx context.Context, s *stage, c contender) (setting, error) {
	if sc.prepareFor != nil {
		return sc.prepareFor(ctx, s, c)
	}
	return sc.prepare(ctx, s)
}

// A setting is the benchmark's side of one trial.
type setting struct {
	server    *rest.Config
	namespace string // if the trial has one of its own
	// cues are what the trial can ask for. They run here, so that their cost is not the contender's.
	cues  map[cue]func(context.Context) error
	close func() // optional
}

// A cue names something that a trial needs done.
type cue string

func scenarios(p plan) []scenario {
	if p.Churn > 0 {
		return []scenario{churnScenario(p)}
	}
	if p.Growth {
		return growthScenarios()
	}
	if p.Ctrlcache {
		return ctrlcacheScenarios(p)
	}
	if p.Reach {
		return []scenario{fleetScenario("fleet", p.podsPerCluster()), fleetScenario("empty fleet", 0), hangingScenario(), shardScenario(), releaseScenario()}
	}
	all := []scenario{
		readScenario(p, pods()),
		readScenario(p, applications()),
		readScenario(p, configMaps()),
		burstScenario(p),
		relistScenario(p),
		backlogScenario(),
		databaseScenario(),
	}
	all = append(all, changeScenarios(p)...)
	if !p.Quick {
		all = append(all, largeScenario(p), partsScenario(), applyScenario(), explainScenario())
	}
	return all
}
