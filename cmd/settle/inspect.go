package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/cli/inspect"
)

const reachingAnOperator = `The operator must run with --debug-bind-address=:8082. If it runs in a cluster,
forward that port first:

  kubectl port-forward -n NAMESPACE pod/POD 8082`

// inspectFlags are those of every command that asks an operator.
type inspectFlags struct {
	address, output      string
	tokenFile, authority string
	insecure             bool
}

func (f *inspectFlags) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.address, "address", inspect.DefaultAddress, "the `HOST:PORT` of the operator's debug server")
	cmd.Flags().StringVar(&f.tokenFile, "token-file", "", "the `file` with a bearer token, for a debug server that is not on loopback")
	cmd.Flags().StringVar(&f.authority, "certificate-authority", "", "the PEM `file` to check that server's certificate with")
	cmd.Flags().BoolVar(&f.insecure, "insecure-skip-tls-verify", false, "accept any certificate from that server")
	cmd.Flags().StringVarP(&f.output, "output", "o", "text", "the `format`: text or json")
	complete(cmd, "output", cobra.ShellCompDirectiveNoFileComp, "text", "json")
}

func (f *inspectFlags) client() (*inspect.Client, error) {
	if f.output != "text" && f.output != "json" {
		return nil, usageError(fmt.Sprintf("there is no output format %q; use text or json", f.output))
	}
	token, err := readFlagFile("--token-file", f.tokenFile)
	if err != nil {
		return nil, err
	}
	authority, err := readFlagFile("--certificate-authority", f.authority)
	if err != nil {
		return nil, err
	}
	client, err := inspect.NewClient(f.address, inspect.Credentials{Token: strings.TrimSpace(string(token)), CA: authority, Insecure: f.insecure})
	if err != nil {
		return nil, usageError(err.Error())
	}
	return client, nil
}

// readFlagFile returns nil if the flag is not set.
func readFlagFile(flag, path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	content, err := os.ReadFile(path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read %s: %w", flag, err)
	case len(content) == 0:
		return nil, fmt.Errorf("the file of %s, %s, is empty", flag, path)
	}
	return content, nil
}

func printReply[T any](cmd *cobra.Command, flags inspectFlags, reply inspect.Reply[T], asText func(T) string) error {
	if flags.output == "json" {
		return reply.WriteJSON(cmd.OutOrStdout())
	}
	_, err := io.WriteString(cmd.OutOrStdout(), asText(reply.Value))
	return err
}
