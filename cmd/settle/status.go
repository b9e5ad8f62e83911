package main

import (
	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/cli/inspect"
)

func newStatusCommand() *cobra.Command {
	var flags inspectFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a running operator's controllers, caches and diagnoses",
		Long: `Show a running operator's controllers with their queues, its caches with their
sizes, its Lease, and its open diagnoses.

` + reachingAnOperator,
		Example: `  settle status
  settle status --address 127.0.0.1:9000 -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := flags.client()
			if err != nil {
				return err
			}
			reply, err := client.Overview(cmd.Context())
			if err != nil {
				return err
			}
			return printReply(cmd, flags, reply, inspect.Status)
		},
	}
	flags.bind(cmd)
	return cmd
}
