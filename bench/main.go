// Bench measures settle beside controller-runtime, each in a process of its own, against one real
// API server that it starts and fills.
//
//	go run ./bench [-objects 10000] [-runs 5] [-kinds pods,applications,configmaps]
//
// A row of the report is a measurement (see measurements.go) taken on a kind (kinds.go) by each
// contender (contenders.go).
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/settle-k8s/settle/internal/controlplane"
)

type options struct {
	objects, runs int
	kinds         []string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if encoded, ok := os.LookupEnv(trialVariable); ok {
		return serveTrial(ctx, encoded, os.Stdout)
	}
	objects := flag.Int("objects", 10_000, "objects of each kind")
	runs := flag.Int("runs", 5, "times that each contender is measured")
	names := flag.String("kinds", strings.Join(kindNames(), ","), "kinds to measure")
	flag.Parse()
	return compare(ctx, options{*objects, *runs, strings.Split(*names, ",")}, os.Stdout, os.Stderr)
}

// compare takes every measurement on the chosen kinds, and writes the table to out.
func compare(ctx context.Context, opts options, out, progress io.Writer) (err error) {
	if opts.objects < 1 || opts.runs < 1 {
		return errors.New("-objects and -runs must be at least 1")
	}
	chosen, err := kindsNamed(opts.kinds)
	if err != nil {
		return err
	}
	plane, err := controlplane.Start(ctx, controlplane.Options{Bare: true, Progress: progress})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plane.Stop()) }()
	kubeconfig := filepath.Join(plane.Dir(), "bench.kubeconfig")
	if err := clientcmd.WriteToFile(*controlplane.Kubeconfig(plane.Config()), kubeconfig); err != nil {
		return err
	}
	seeder, err := newSeeder(ctx, plane.Config())
	if err != nil {
		return err
	}

	var rows []row
	for _, k := range chosen {
		fmt.Fprintf(progress, "Creating %d %s\n", opts.objects, k.title)
		size, err := seeder.fill(ctx, k, opts.objects)
		if err != nil {
			return fmt.Errorf("creating %s: %w", k.title, err)
		}
		for _, m := range measurements() {
			fmt.Fprintf(progress, "Measuring %s for %s\n", m.name, k.title)
			samples, err := alternate(ctx, trial{Kubeconfig: kubeconfig, Kind: k.name, Measurement: m.name, Objects: opts.objects}, opts.runs)
			if err != nil {
				return err
			}
			title := fmt.Sprintf("%s: %d %s of %.1f kB", m.name, opts.objects, k.title, float64(size)/1000)
			rows = append(rows, row{title: title, unit: m.unit, samples: samples})
		}
	}
	return report(out, rows)
}
