package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/settle-k8s/settle/bench/internal/dataset"
)

// workers is how many passes every contender runs at once. None has a client-side rate limit.
const workers = 4

// A plan is what the command line asks for.
type plan struct {
	Objects   int // of each kind
	Runs      int
	Quick     bool
	Only      string
	Churn     time.Duration
	Ctrlcache bool
	Reach     bool
	Growth    bool
	Write     bool
	Profiles  string
}

func parsePlan(args []string, usage io.Writer) (p plan, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.IntVar(&p.Objects, "objects", 10_000, "objects of each kind; the other sizes follow from it")
	flags.IntVar(&p.Runs, "runs", 0, "times that each contender is measured (default 5, or 1 with -quick or -reach)")
	flags.BoolVar(&p.Quick, "quick", false, "take the main rows only, without the tuned peer and with less data on the real server")
	flags.StringVar(&p.Only, "only", "", "run the scenarios whose names match this `regexp`")
	flags.DurationVar(&p.Churn, "churn", 0, "instead of comparing, follow settle's memory through churn of this length")
	flags.BoolVar(&p.Ctrlcache, "ctrlcache", false, "instead of settle itself, measure controller-runtime with settle's cache")
	flags.BoolVar(&p.Reach, "reach", false, "instead of one manager on one cluster, measure many clusters, replicas and Helm releases")
	flags.BoolVar(&p.Growth, "growth", false, "instead of comparing, measure work at a usual size and at ten times it")
	flags.BoolVar(&p.Write, "write", false, "put the results in "+page)
	flags.StringVar(&p.Profiles, "profiles", "", "save a CPU profile of each scenario and contender in this `directory`")
	if err := flags.Parse(args); err != nil {
		return p, err
	}
	if p.Quick || p.Reach || p.Churn > 0 {
		p.Runs = cmp.Or(p.Runs, 1)
	}
	p.Runs = cmp.Or(p.Runs, 5)
	switch {
	case flags.NArg() > 0:
		return p, fmt.Errorf("%q is not a flag; to choose scenarios, use -only", flags.Arg(0))
	case p.Objects < 5*dataset.Replicas || p.Objects%(5*dataset.Replicas) != 0:
		return p, fmt.Errorf("-objects must be a positive multiple of %d, so that workloads are whole", 5*dataset.Replicas)
	case p.Runs < 0 || p.Churn < 0:
		return p, errors.New("-runs and -churn cannot be negative")
	case p.Churn > 0 && (p.Quick || p.Only != "" || p.Runs > 1 || p.Ctrlcache):
		return p, errors.New("-churn is one run of one scenario; leave out -quick, -only, -runs and -ctrlcache")
	case p.Growth && (p.Quick || p.Churn > 0 || p.Ctrlcache):
		return p, errors.New("-growth has scenarios of its own; leave out -quick, -churn and -ctrlcache")
	case p.Reach && (p.Quick || p.Churn > 0 || p.Ctrlcache || p.Growth):
		return p, errors.New("-reach has scenarios of its own; leave out -quick, -churn, -ctrlcache and -growth")
	case p.Write && (p.Quick || p.Only != ""):
		return p, errors.New("-write replaces the whole table; leave out -quick and -only")
	}
	return p, nil
}

// seeded is how many objects of each kind the real server holds.
func (p plan) seeded() int {
	if p.Quick {
		return max(p.Objects/10/dataset.Replicas, 1) * dataset.Replicas
	}
	return p.Objects
}

func (p plan) databases() int { return p.seeded() / 10 }

// spell is how long a read is repeated for: enough for the peer to collect garbage a few times.
func (p plan) spell() time.Duration { return time.Duration(p.Objects) * 30 * time.Microsecond }

func (p plan) chosen() (chosen []scenario, err error) {
	only, err := regexp.Compile(p.Only)
	if err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	var names []string
	for _, sc := range scenarios(p) {
		if names = append(names, sc.name); only.MatchString(sc.name) {
			chosen = append(chosen, sc)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-only %q matches no scenario; choose from %s", p.Only, strings.Join(names, ", "))
	}
	return chosen, nil
}
