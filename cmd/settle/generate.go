package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/cli/project"
)

func newGenerateCommand() *cobra.Command {
	var check, force bool
	cmd := &cobra.Command{
		Use:        "generate",
		Short:      "Update a project's deep-copy code and manifests",
		SuggestFor: []string{"manifests"},
		Long: `Derive deep-copy code, CRDs, RBAC and webhook configurations from the project's
+kubebuilder markers, with a built-in controller-gen. The manifests go in
config/base, a kustomize base that also has the operator's Deployment and the
permissions that settle itself needs.

To change a manifest, change its markers or settle.yaml, or patch it in an
overlay. If one has been edited, nothing is written.`,
		Example: `  settle generate

  # In CI: fail if somebody forgot to
  settle generate --check`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := project.Find()
			if err != nil {
				return err
			}
			if check {
				_, err := checkGenerated(cmd.Context(), p)
				return err
			}
			return regenerate(cmd.Context(), p, force, cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "write nothing, and fail if any file is out of date")
	cmd.Flags().BoolVar(&force, "force", false, "overwrite generated files that have been edited")
	cmd.MarkFlagsMutuallyExclusive("check", "force")
	return cmd
}

func regenerate(ctx context.Context, p *project.Project, force bool, stdout io.Writer) error {
	output, err := generate.Run(ctx, p)
	if err != nil {
		return err
	}
	changes, err := output.Write(force)
	for _, c := range changes {
		if c.Remove {
			fmt.Fprintln(stdout, "removed  ", c.Name)
		} else {
			fmt.Fprintln(stdout, "generated", c.Name)
		}
	}
	return err
}

// checkGenerated returns what would be generated, provided that the project's files hold just that.
func checkGenerated(ctx context.Context, p *project.Project) (*generate.Output, error) {
	output, err := generate.Run(ctx, p)
	if err != nil {
		return nil, err
	}
	changes, err := output.Changes()
	if err != nil || len(changes) == 0 {
		return output, err
	}
	var names strings.Builder
	for _, c := range changes {
		names.WriteString("\n  " + c.Name)
	}
	return nil, fmt.Errorf(`these files are out of date; run "settle generate":%s`, &names)
}
