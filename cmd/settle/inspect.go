package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/cli/inspect"
)

const reachingAnOperator = `The operator must run with --debug-bind-address=:8082. If it runs in a cluster,
forward that port first:

  kubectl port-forward -n NAMESPACE pod/POD 8082`

// inspectFlags are those of every command that asks an operator.
type inspectFlags struct{ address, output string }

func (f *inspectFlags) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.address, "address", inspect.DefaultAddress, "the `HOST:PORT` of the operator's debug server")
	cmd.Flags().StringVarP(&f.output, "output", "o", "text", "the `format`: text or json")
	complete(cmd, "output", cobra.ShellCompDirectiveNoFileComp, "text", "json")
}

func (f *inspectFlags) client() (*inspect.Client, error) {
	if f.output != "text" && f.output != "json" {
		return nil, usageError(fmt.Sprintf("there is no output format %q; use text or json", f.output))
	}
	client, err := inspect.NewClient(f.address)
	if err != nil {
		return nil, usageError(err.Error())
	}
	return client, nil
}

func printReply[T any](cmd *cobra.Command, flags inspectFlags, reply inspect.Reply[T], asText func(T) string) error {
	if flags.output == "json" {
		return reply.WriteJSON(cmd.OutOrStdout())
	}
	_, err := io.WriteString(cmd.OutOrStdout(), asText(reply.Value))
	return err
}
