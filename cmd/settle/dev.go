package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/devcluster"
	"github.com/settle-k8s/settle/internal/manifest"
	"github.com/settle-k8s/settle/internal/nodes"
)

const defaultKubeconfig = "settle.kubeconfig"

type devFlags struct {
	kubeconfig string
	bare       bool
	data       string
	apply      []string
}

func newDevCommand() *cobra.Command {
	var flags devFlags
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a local cluster until interrupted",
		Long: `Run upstream's etcd, kube-apiserver and kube-controller-manager on loopback
until interrupted. The kubeconfig appears once the cluster is ready, and is
removed when it stops. Your own kubeconfig is never read or written.

Nodes are simulated: Pods are scheduled and turn Ready, but no container runs.

Each binary is taken from $KUBEBUILDER_ASSETS if it is there. Otherwise it is
built from source, once, into your cache directory.`,
		Example: `  # A throwaway cluster with your CRDs
  settle dev --apply config/crd

  # In another terminal
  kubectl --kubeconfig settle.kubeconfig get crds

  # A cluster that keeps its objects between runs
  settle dev --data .cluster`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// An unset shell variable must not turn a saved cluster into a throwaway one.
			if flags.kubeconfig == "" || flags.data == "" && cmd.Flags().Changed("data") || slices.Contains(flags.apply, "") {
				return usageError("--kubeconfig, --data and --apply need a path that is not empty")
			}
			return runDev(cmd.Context(), flags, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().StringVar(&flags.kubeconfig, "kubeconfig", defaultKubeconfig, "write the administrator's kubeconfig to `FILE`")
	cmd.Flags().BoolVar(&flags.bare, "bare", false, "run etcd and the API server alone")
	cmd.Flags().StringVar(&flags.data, "data", "", "save the cluster in `DIR`, or reopen the one saved there")
	cmd.Flags().StringArrayVar(&flags.apply, "apply", nil, "apply the YAML or JSON file or directory at `PATH` (repeatable)")
	return cmd
}

func runDev(ctx context.Context, flags devFlags, stdout, stderr io.Writer) (err error) {
	manifests, err := manifest.Read(flags.apply...)
	if err != nil {
		return err
	}
	kubeconfig, err := filepath.Abs(flags.kubeconfig)
	if err != nil {
		return err
	}
	if err := devcluster.ClearKubeconfig(kubeconfig); err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}

	fmt.Fprintln(stdout, "Starting a local cluster.")
	began := time.Now()
	cluster, err := devcluster.Start(ctx, devcluster.Options{Bare: flags.bare, Dir: flags.data, Manifests: manifests, Progress: stderr})
	if err != nil {
		if ctx.Err() != nil {
			return errors.New("interrupted before the cluster was ready")
		}
		return err
	}
	defer func() { err = errors.Join(err, cluster.RemoveKubeconfig(kubeconfig), cluster.Stop()) }()
	if err := cluster.WriteKubeconfig(kubeconfig); err != nil {
		return err
	}

	fmt.Fprintf(stdout, "Ready in %.1fs at %s.\n", time.Since(began).Seconds(), cluster.Config().Host)
	if !flags.bare {
		fmt.Fprintf(stdout, "Its %d nodes are simulated: Pods turn Ready, but no container runs.\n", nodes.Count)
	}
	if len(manifests) > 0 {
		fmt.Fprintf(stdout, "Objects applied: %d.\n", len(manifests))
	}
	if flags.data == "" {
		fmt.Fprintf(stdout, "Data and logs are in %s until it stops.\n", cluster.Dir())
	} else {
		fmt.Fprintf(stdout, "Data and logs are kept in %s.\n", cluster.Dir())
	}
	fmt.Fprintf(stdout, "\n  export KUBECONFIG=%s\n\nPress Ctrl-C to stop.\n", shellQuote(kubeconfig))

	select {
	case err := <-cluster.Failed():
		return err
	case <-ctx.Done():
		fmt.Fprintln(stdout, "Stopping.")
		return nil
	}
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellQuote returns s as one word of a POSIX shell command.
func shellQuote(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
