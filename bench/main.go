// Bench measures settle beside controller-runtime, each in a process of its own, against one real
// API server that it starts and fills. docs/performance.md describes the method.
//
//	go run ./bench [-quick] [-only REGEXP] [-write]
//	go run ./bench -ctrlcache [-quick] [-write]
//	go run ./bench -reach [-only REGEXP] [-write]
//	go run ./bench -growth [-only REGEXP] [-write]
//	go run ./bench -churn 30m [-write]
//
// Each contender (contenders.go) goes through each scenario (scenarios.go), which records samples
// by name. A row of the report (rows.go) shows one of those names.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/settle-k8s/settle/bench/internal/report"
)

const page = "docs/performance.md"

func main() {
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if os.Getenv(trialVariable) != "" {
		err = serveTrial(ctx, os.Stdin, os.Stdout)
	} else {
		err = run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	}
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out, progress io.Writer) (err error) {
	p, err := parsePlan(args, progress)
	if err != nil {
		return err
	}
	chosen, err := p.chosen()
	if err != nil {
		return err
	}
	section, present := report.Section{Page: page, Name: "results"}, presentComparison
	if p.Churn > 0 {
		section.Name, present = "churn", presentChurn
	} else if p.Ctrlcache {
		section.Name = "ctrlcache"
	} else if p.Reach {
		section.Name = "reach"
	} else if p.Growth {
		section.Name, present = "growth", presentGrowth
	}
	if p.Write {
		if err := section.Check(); err != nil {
			return err
		}
	}
	if p.Profiles != "" {
		if err := os.MkdirAll(p.Profiles, 0o755); err != nil {
			return fmt.Errorf("-profiles: %w", err)
		}
	}

	s, err := newStage(ctx, p, progress)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.plane.Stop()) }()
	// What was measured before a failure is still worth showing.
	all, failure := s.alternate(ctx, chosen)
	if len(all) == 0 {
		return failure
	}
	shown := present(s, all)
	if _, err := io.WriteString(out, shown.text); err != nil || failure != nil || !p.Write {
		return errors.Join(failure, err)
	}
	return section.Write(shown.text, shown.chart, shown.chartDescription)
}
