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

	"github.com/settle-k8s/settle/internal/cli/devloop"
	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/dev/controlplane"
	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/dev/nodes"
)

const defaultKubeconfig = "settle.kubeconfig"

type devFlags struct {
	kubeconfig, data         string
	apply                    []string
	bare, empty, run, assets bool
	operatorArgs             []string
}

func newDevCommand() *cobra.Command {
	var flags devFlags
	cmd := &cobra.Command{
		Use:   "dev [--run [-- OPERATOR FLAGS]]",
		Short: "Run a local cluster until interrupted",
		Long: `Run upstream's etcd, kube-apiserver and kube-controller-manager on loopback
until interrupted. The kubeconfig appears once the cluster is ready, and is
removed when it stops. Your own kubeconfig is never read or written.

In a project, it installs the CRDs, RBAC and webhooks as they were last generated.
With --run it generates, builds, installs and runs the operator as its
ServiceAccount, and does so again after each change to the source. To run the
operator on another cluster, use "go run . --kubeconfig FILE".

Nodes are simulated: Pods are scheduled and turn Ready, but no container runs.

Each binary is taken from $KUBEBUILDER_ASSETS if it is there. Otherwise it is
built from source, once, into your cache directory.`,
		Example: `  # In a project: a throwaway cluster, and the operator on it
  settle dev --run -- --log-level debug

  # In another terminal
  kubectl --kubeconfig settle.kubeconfig get crds

  # Anywhere: a cluster with some CRDs, which keeps its objects between runs
  settle dev --apply config/crd --data .cluster

  # An envtest suite on the same control plane
  KUBEBUILDER_ASSETS=$(settle dev --assets) go test ./...`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && (!flags.run || cmd.ArgsLenAtDash() != 0) {
				return fmt.Errorf(`%q is no flag; the operator's own go after "--run --"`, args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			// An unset shell variable must not turn a saved cluster into a throwaway one.
			if flags.kubeconfig == "" || flags.data == "" && cmd.Flags().Changed("data") || slices.Contains(flags.apply, "") {
				return usageError("--kubeconfig, --data and --apply need a path that is not empty")
			}
			if flags.assets {
				return printAssets(cmd)
			}
			flags.operatorArgs = args
			return runDev(cmd.Context(), flags, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().StringVar(&flags.kubeconfig, "kubeconfig", defaultKubeconfig, "write the administrator's kubeconfig to `FILE`")
	cmd.Flags().BoolVar(&flags.bare, "bare", false, "run etcd and the API server alone")
	cmd.Flags().StringVar(&flags.data, "data", "", "save the cluster in `DIR`, or reopen the one saved there")
	cmd.Flags().StringArrayVar(&flags.apply, "apply", nil, "apply the YAML or JSON file or directory at `PATH` (repeatable)")
	cmd.Flags().BoolVar(&flags.run, "run", false, "run the project's operator, and restart it when its source changes")
	cmd.Flags().BoolVar(&flags.empty, "no-project", false, "install nothing of the project")
	cmd.Flags().BoolVar(&flags.assets, "assets", false, "start nothing, and print a directory for $KUBEBUILDER_ASSETS")
	cmd.MarkFlagsMutuallyExclusive("run", "no-project")
	complete(cmd, "kubeconfig", cobra.ShellCompDirectiveDefault)
	complete(cmd, "apply", cobra.ShellCompDirectiveDefault)
	complete(cmd, "data", cobra.ShellCompDirectiveFilterDirs)
	return cmd
}

func printAssets(cmd *cobra.Command) error {
	if cmd.Flags().NFlag() > 1 {
		return usageError("--assets starts no cluster, so it takes no other flag")
	}
	dir, err := controlplane.Assets(cmd.Context(), cmd.ErrOrStderr())
	if err == nil {
		fmt.Fprintln(cmd.OutOrStdout(), dir)
	}
	return err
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
	p, base, err := devProject(ctx, flags, stdout)
	if err != nil {
		return err
	}

	fmt.Fprintln(stdout, "Starting a local cluster.")
	began := time.Now()
	cluster, err := devcluster.Start(ctx, devcluster.Options{Bare: flags.bare, Dir: flags.data, Manifests: slices.Concat(base, manifests), Progress: stderr})
	if err != nil {
		if ctx.Err() != nil {
			return errors.New("interrupted before the cluster was ready")
		}
		return err
	}
	defer func() { err = errors.Join(err, cluster.RemoveKubeconfig(kubeconfig), cluster.Stop()) }()

	fmt.Fprintf(stdout, "Ready in %.1fs at %s.\n", time.Since(began).Seconds(), cluster.Config().Host)
	if !flags.bare {
		fmt.Fprintf(stdout, "Its %d nodes are simulated: Pods turn Ready, but no container runs.\n", nodes.Count)
	}
	if p != nil {
		fmt.Fprintf(stdout, "It has the manifests of %s, but for the Deployment.\n", p.Name)
	}
	if p != nil && !flags.run && devloop.HasWebhooks(p, base) {
		fmt.Fprintln(stdout, "Requests that need its webhooks fail until you run the operator, as --run does.")
	}
	if len(manifests) > 0 {
		fmt.Fprintf(stdout, "Objects applied: %d.\n", len(manifests))
	}
	if flags.data == "" {
		fmt.Fprintf(stdout, "Data and logs are in %s until it stops.\n", cluster.Dir())
	} else {
		fmt.Fprintf(stdout, "Data and logs are kept in %s.\n", cluster.Dir())
	}

	// The kubeconfig waits for the operator, whose webhooks would fail the first requests.
	usable := make(chan struct{}, 1)
	announce := func() { usable <- struct{}{} }
	if flags.run {
		stop, err := startLoop(ctx, &devloop.Loop{Project: p, Cluster: cluster, Installed: base, Args: flags.operatorArgs, Stdout: stdout, Stderr: stderr}, announce)
		if err != nil {
			return err
		}
		defer stop()
	} else {
		announce()
	}
	for {
		select {
		case <-usable:
			if err := cluster.WriteKubeconfig(kubeconfig); err != nil {
				return err
			}
			if flags.run {
				fmt.Fprintln(stdout, `Passes that go well log nothing. To follow them, use "settle status" and "settle explain".`)
			}
			fmt.Fprintf(stdout, "\n  export KUBECONFIG=%s\n\nPress Ctrl-C to stop.\n", shellQuote(kubeconfig))
		case err := <-cluster.Failed():
			return err
		case <-ctx.Done():
			fmt.Fprintln(stdout, "Stopping.")
			return nil
		}
	}
}

// devProject returns the project to install, if there is one, and its manifests.
func devProject(ctx context.Context, flags devFlags, stdout io.Writer) (*project.Project, []manifest.Object, error) {
	if flags.empty {
		return nil, nil, nil
	}
	p, err := project.Find()
	if errors.Is(err, project.ErrNone) && !flags.run {
		return nil, nil, nil
	}
	if err == nil && flags.run {
		err = regenerate(ctx, p, false, stdout)
	}
	if err != nil {
		return nil, nil, err
	}
	base, err := devloop.Manifests(p)
	return p, base, err
}

// startLoop gives the operator a debug address, which its own flags may replace.
func startLoop(ctx context.Context, loop *devloop.Loop, tried func()) (stop func(), err error) {
	address, err := freeDebugAddress()
	if err != nil {
		return nil, err
	}
	loop.Args = append([]string{"--debug-bind-address", address}, loop.Args...)
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		loop.Run(ctx, tried)
	}()
	return func() {
		cancel()
		<-done
	}, nil
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellQuote returns s as one word of a POSIX shell command.
func shellQuote(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
