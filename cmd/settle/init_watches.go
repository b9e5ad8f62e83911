package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/cli/scaffold"
)

// withoutGo lets init also start a project with no Go in it. shared has the flags that both take.
func withoutGo(cmd *cobra.Command, shared *scaffold.InitOptions) *cobra.Command {
	var chart string
	var ansible bool
	var kind scaffold.Selector
	flags := cmd.Flags()
	flags.StringVar(&chart, "helm", "", "have no Go, and run the chart in the directory or archive `CHART`")
	flags.BoolVar(&ansible, "ansible", false, "have no Go, and run a new Ansible role; needs --kind")
	flags.StringVar(&kind.Group, "group", "", "without Go, the kind's API `GROUP`; by default charts or ansible")
	flags.StringVar(&kind.Version, "version", "", "without Go, its API `VERSION`; by default v1alpha1")
	flags.StringVar(&kind.Kind, "kind", "", "without Go, the `KIND`; by default after the chart")
	cmd.MarkFlagsMutuallyExclusive("helm", "ansible", "module")
	cmd.MarkFlagsMutuallyExclusive("helm", "ansible", "settle-path")
	complete(cmd, "helm", cobra.ShellCompDirectiveDefault)

	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if flags.Changed("helm") || ansible {
			delete(flags.Lookup("module").Annotations, cobra.BashCompOneRequiredFlag)
		}
		return cobra.NoArgs(cmd, args)
	}
	withGo := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case ansible && kind.Kind == "":
			return usageError("--ansible needs the kind that the role is for, as in --kind Memcached")
		case ansible:
		case !flags.Changed("helm") && kind != scaffold.Selector{}:
			return usageError(`--group, --version and --kind go with --helm or --ansible; in Go, define a kind with "settle add api"`)
		case !flags.Changed("helm"):
			return withGo(cmd, args)
		case chart == "":
			return usageError("--helm needs a path that is not empty")
		}
		dir, err := os.Getwd()
		if err != nil {
			return err
		}
		var plan *scaffold.Plan
		if opts := (scaffold.WatchesOptions{Dir: dir, Name: shared.Name, Domain: shared.Domain, Selector: kind}); ansible {
			plan, err = scaffold.InitRole(opts)
		} else {
			plan, err = scaffold.InitChart(opts, chart)
		}
		if err != nil {
			return err
		}
		plan.Notes = append(plan.Notes, "Next, read what config/base/rbac.yaml grants the operator, and try it: settle dev --run")
		return carryOut(cmd.Context(), plan, cmd.OutOrStdout())
	}
	return cmd
}
