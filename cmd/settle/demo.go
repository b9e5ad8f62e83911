package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/cli/demo"
	"github.com/settle-k8s/settle/internal/cli/inspect"
	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

func newDemoCommand() *cobra.Command {
	var keep, simulated bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch an example operator at work on a local cluster",
		Long: `Start a temporary cluster and run the example Database operator on it. The demo
creates a Database, deletes its Service, scales it and deletes it, and prints
what the API server shows after each step.

The control plane is upstream's, as in "settle dev", and the nodes are simulated.
Your own kubeconfig is never read or written.

The first run builds that control plane, which takes several minutes. With
--simulated the same story runs at once, on a simulated API server.`,
		Example: `  settle demo

  # With nothing to build
  settle demo --simulated

  # Afterwards, leave it all running, for kubectl and the operator's web page
  settle demo --keep`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if simulated {
				return runSimulatedDemo(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
			}
			return runDemo(cmd.Context(), keep, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "leave the cluster and the operator running until interrupted")
	cmd.Flags().BoolVar(&simulated, "simulated", false, "use a simulated API server in memory, which kubectl cannot reach")
	cmd.MarkFlagsMutuallyExclusive("keep", "simulated")
	return cmd
}

func runDemo(ctx context.Context, keep bool, stdout, stderr io.Writer) error {
	manifests, err := demo.Manifests()
	if err != nil {
		return err
	}
	fmt.Fprintln(stdout, "Starting a real etcd, kube-apiserver and kube-controller-manager.")
	began := time.Now()
	cluster, err := devcluster.Start(ctx, devcluster.Options{Manifests: manifests, Progress: stderr})
	if err != nil {
		if ctx.Err() != nil {
			return errors.New("interrupted before the cluster was ready")
		}
		return err
	}
	fmt.Fprintf(stdout, "Ready in %.1fs at %s.\n", time.Since(began).Seconds(), cluster.Config().Host)
	fmt.Fprint(stdout, "Nodes are simulated: Pods are scheduled and turn Ready, but no container runs.\n\n")

	opts := demo.Options{Story: stdout, Warnings: stderr}
	if keep {
		if opts.DebugAddress, err = freeDebugAddress(); err != nil {
			return errors.Join(err, cluster.Stop())
		}
		opts.Keep = func(ctx context.Context, database string) error {
			return handOver(ctx, cluster, database, opts.DebugAddress, stdout)
		}
	}
	if err := errors.Join(runStory(ctx, cluster, opts), cluster.Stop()); err != nil {
		return err
	}
	fmt.Fprintln(stdout, "\nThe cluster has stopped, and its files are removed.")
	if !keep {
		fmt.Fprintln(stdout, "To try it yourself, with kubectl and the operator's web page, run the demo with --keep.")
	}
	return nil
}

func runSimulatedDemo(ctx context.Context, stdout, stderr io.Writer) error {
	manifests, err := demo.Manifests()
	if err != nil {
		return err
	}
	server, err := simulator.New(simulator.Options{Seed: rand.Uint64()})
	if err != nil {
		return err
	}
	defer server.Close()
	fmt.Fprint(stdout, "The cluster is simulated: its API server, controllers and nodes are stand-ins in this process.\nThe operator is the real one.\n\n")
	if err = manifest.Apply(ctx, server.Config(), manifests); err == nil {
		err = demo.Run(ctx, server.Config(), demo.Options{Story: stdout, Warnings: stderr, Simulated: true})
	}
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted")
	} else if err != nil {
		return err
	}
	fmt.Fprintln(stdout, "\nThat was a simulation. For a real control plane, run the demo without --simulated.")
	return nil
}

// runStory runs the demo for as long as the cluster lasts, and names the first cause of a failure.
func runStory(ctx context.Context, cluster *devcluster.Cluster, opts demo.Options) error {
	storyCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- demo.Run(storyCtx, cluster.Config(), opts) }()
	select {
	case err := <-cluster.Failed():
		cancel()
		<-ended
		return err
	case err := <-ended:
		if err != nil && ctx.Err() != nil {
			return errors.New("interrupted")
		}
		return err
	}
}

// freeDebugAddress prefers the address that "settle explain" tries by default.
func freeDebugAddress() (string, error) {
	listener, err := net.Listen("tcp", inspect.DefaultAddress)
	if err != nil {
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return "", err
		}
	}
	return listener.Addr().String(), listener.Close()
}

// handOver tells the user how to reach the cluster and the operator, and waits until ctx ends.
func handOver(ctx context.Context, cluster *devcluster.Cluster, database, debugAddress string, stdout io.Writer) error {
	kubeconfig := filepath.Join(cluster.Dir(), defaultKubeconfig) // goes with the cluster
	if err := cluster.WriteKubeconfig(kubeconfig); err != nil {
		return err
	}
	fmt.Fprintf(stdout, `
The cluster and the operator are still running. In another terminal, try:

  export KUBECONFIG=%s
  kubectl get databases,statefulsets,pods
  kubectl scale database %[2]s --replicas 4
  settle explain database/%[2]s --address %[3]s

The operator's page shows what it does, and why: http://%[3]s/

Press Ctrl-C to stop.
`, shellQuote(kubeconfig), shellQuote(database), debugAddress)
	<-ctx.Done()
	return nil
}
