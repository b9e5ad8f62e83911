package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/cli/inspect"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

func newExplainCommand() *cobra.Command {
	var (
		flags     inspectFlags
		namespace string
		passes    int
	)
	cmd := &cobra.Command{
		Use:   "explain KIND/NAME",
		Short: "Ask a running operator what it did about an object, and why",
		Long: `Print an object's recent passes, newest first: what woke each one, what it read
and wrote, and how it ended. Open diagnoses come first, and when it will run next.

KIND is a kind, its plural, or the name of a controller. For a task, give its name alone.

` + reachingAnOperator,
		Example: `  settle explain database/my-prod-db -n shop
  settle explain database/my-prod-db -o json`,
		Args: cobra.RangeArgs(0, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			kind, name, err := parseTarget(args)
			if err != nil {
				return err
			}
			if passes < 0 {
				return usageError("--passes cannot be negative")
			}
			client, err := flags.client()
			if err != nil {
				return err
			}
			reply, err := client.Stories(cmd.Context(), kind, namespace, name)
			if err != nil {
				return err
			}
			return printReply(cmd, flags, reply, func(stories []explain.Story) string { return inspect.Stories(stories, passes) })
		},
	}
	flags.bind(cmd)
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "", "the object's namespace; a name that is unique needs none")
	cmd.Flags().IntVar(&passes, "passes", 3, "how many passes to print as text")
	return cmd
}

// parseTarget takes "KIND/NAME" or "KIND NAME", as kubectl does, or a task's name.
func parseTarget(args []string) (kind, name string, err error) {
	target := strings.Join(args, "/")
	kind, name, named := strings.Cut(target, "/")
	switch {
	case target == "":
		return "", "", usageError("name an object as KIND/NAME, such as database/my-prod-db")
	case kind == "" || named && name == "" || strings.Contains(name, "/"):
		return "", "", usageError(fmt.Sprintf("%q is not KIND/NAME; a namespace goes after -n", target))
	}
	return kind, name, nil
}
