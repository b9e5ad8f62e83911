//go:build unix

// Soak runs three sharded replicas, each a process, over objects that keep changing. It kills them,
// pauses them for longer than their Lease and restarts the API server, and then checks that no
// key had two writers, no child was made twice, everything converged and nothing leaked.
//
//	go run ./bench/soak [-duration 10m] [-objects 2000] [-seed 1]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/settle-k8s/settle"
)

func main() {
	var p plan
	flag.DurationVar(&p.duration, "duration", 10*time.Minute, "how long faults and changes go on")
	flag.IntVar(&p.objects, "objects", 2000, "how many objects there are")
	flag.Uint64Var(&p.seed, "seed", 1, "decides which objects change and which replicas fail")
	flag.Parse()

	var err error
	if kubeconfig := os.Getenv(replicaVariable); kubeconfig != "" {
		err = runReplica(kubeconfig)
	} else {
		err = run(settle.SignalContext(), p)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

type plan struct {
	duration time.Duration
	objects  int
	seed     uint64
}

func run(ctx context.Context, p plan) (err error) {
	if p.objects < 1 || p.duration <= 0 || flag.NArg() > 0 {
		return errors.New("-objects and -duration must be positive, and there are no other arguments")
	}
	s, err := start(ctx, p)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.stop()) }()
	r, err := s.play(ctx)
	if err != nil {
		return err
	}
	fmt.Print(r)
	return r.verdict()
}
