package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/cli/scaffold"
)

func newInitCommand() *cobra.Command {
	var opts scaffold.InitOptions
	cmd := &cobra.Command{
		Use:   "init (--module PATH | --helm CHART | --ansible --kind KIND) --domain DOMAIN",
		Short: "Start an operator in this directory",
		Long: `Start an operator in this directory: a Go module, its main function, a
Dockerfile and a README. No file is overwritten.

The project depends on the settle that this program was built from: the same
version if it came from "go install …@VERSION", and otherwise the same checkout.

With --helm the project has no Go in it, but a copy of the chart, a kind whose
spec is the chart's values, and a sample. With --ansible it has a role instead.`,
		Example: `  mkdir widget-operator && cd widget-operator
  settle init --module example.com/widget-operator --domain example.com

  # Against another checkout of settle
  settle init --module example.com/widget-operator --domain example.com --settle-path ../settle

  # From a Helm chart
  settle init --helm ../charts/shop --domain example.com

  # With an Ansible role
  settle init --ansible --kind Memcached --domain example.com`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if opts.Dir, err = os.Getwd(); err != nil {
				return err
			}
			if opts.Origin.Dir == "" {
				if cmd.Flags().Changed("settle-path") {
					return usageError("--settle-path needs a path that is not empty")
				}
				if opts.Origin, err = ownOrigin(); err != nil {
					return err
				}
			}
			plan, err := scaffold.Init(opts)
			if err != nil {
				return err
			}
			plan.Notes = append(plan.Notes, `Next, define a kind: settle add api --group shop --version v1 --kind Widget`)
			return carryOut(cmd.Context(), plan, cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&opts.Module, "module", "", "the `PATH` of the new Go module")
	cmd.Flags().StringVar(&opts.Domain, "domain", "", "a `DOMAIN` of yours, which ends the names of your API groups")
	cmd.Flags().StringVar(&opts.Name, "name", "", "the operator's `NAME` in the cluster; by default the last part of the module's path")
	cmd.Flags().StringVar(&opts.Origin.Dir, "settle-path", "", "depend on the checkout of settle in `DIR`")
	require(cmd, "module", "domain")
	complete(cmd, "settle-path", cobra.ShellCompDirectiveFilterDirs)
	advise(cmd, map[string]string{"repo": "name the Go module with --module", "project-name": "name the operator with --name"})
	return withoutGo(cmd, &opts)
}

// carryOut writes a plan, and leaves the project ready to build.
func carryOut(ctx context.Context, plan *scaffold.Plan, stdout io.Writer) error {
	written, err := plan.Write()
	for _, file := range written {
		if file.Created {
			fmt.Fprintln(stdout, "created  ", file.Name)
		} else {
			fmt.Fprintln(stdout, "added to ", file.Name)
		}
	}
	if err != nil {
		return err
	}
	p := plan.Project
	mend := `"settle generate"`
	if p.HasGo() {
		mend = `"go mod tidy" and ` + mend
		_, err = p.Go(ctx, "mod", "tidy")
	}
	if _, vendored := os.Stat(p.Path("vendor/modules.txt")); err == nil && vendored == nil && p.HasGo() {
		_, err = p.Go(ctx, "mod", "vendor")
	}
	if err == nil {
		err = regenerate(ctx, p, false, stdout)
	}
	if err != nil {
		return fmt.Errorf("%w\nThe files above were written. Mend that, and run %s", err, mend)
	}
	for _, note := range plan.Notes {
		fmt.Fprintln(stdout, note)
	}
	return nil
}
