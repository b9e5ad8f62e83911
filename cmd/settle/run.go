package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/cli/roles"
	"github.com/settle-k8s/settle/internal/cli/watches"
)

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [--watches-file FILE]",
		Short: "Run Helm charts and Ansible roles as an operator",
		Long: `Run the controllers that a watches file describes, until interrupted. Each entry
names a kind, and a chart, a role or a playbook. Each object of that kind is a
release of the chart, or is reconciled by ansible-playbook from the path.

The file, the annotations, the flags and $WATCH_NAMESPACE are Operator SDK's, and
the releases that its operator made are taken over. What cannot be honoured is
refused by name.

To run a project on a local cluster, use "settle dev --run".`,
		Example: `  # In a project of Operator SDK's, or one from "settle init --helm" or "--ansible"
  settle run --kubeconfig settle.kubeconfig

  # See what it would change, beside the operator that runs now
  settle run --watches-file watches.yaml --dry-run`,
		Args: cobra.NoArgs,
	}
	flags := watches.BindFlags(cmd.Flags())
	ansible := roles.BindFlags(cmd.Flags())
	cmd.Flags().Bool("suppress-override-values", false, "") // they are never shown
	_ = cmd.Flags().MarkHidden("suppress-override-values")  // fails only for a flag that does not exist
	complete(cmd, "watches-file", cobra.ShellCompDirectiveDefault)
	complete(cmd, "kubeconfig", cobra.ShellCompDirectiveDefault)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := flags.Settings(os.Getenv)
		if err != nil {
			return usageError(err.Error())
		}
		options, err := ansible()
		if err != nil {
			return usageError(err.Error())
		}
		return watches.Run(cmd.Context(), settings, generate.WatchTypes(options)...)
	}
	return cmd
}
