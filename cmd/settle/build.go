package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/cli/build"
	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/cli/scaffold"
)

func newBuildCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "build",
		Short:      "Package a project as an image, a chart, a bundle or one YAML file",
		SuggestFor: []string{"docker-build", "bundle", "package"},
		Long: `Package a project. All four forms come from the same source as config/base,
which must be up to date, and none needs Docker.

An output directory is updated in place. If that would lose a file that was
edited, or that settle did not write, nothing is written.`,
		Example: `  settle build image --image registry.example.com/team/widget-operator:1.2.0 --push
  settle build chart --image registry.example.com/team/widget-operator:1.2.0 --output dist/chart`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageError("say what to build: image, chart, bundle or installer")
		},
	}
	cmd.AddCommand(newBuildImageCommand(), newBuildChartCommand(), newBuildBundleCommand(), newBuildInstallerCommand())
	return cmd
}

// releaseFlags are those of every kind of build.
type releaseFlags struct {
	build.Options
	output string
}

func (f *releaseFlags) define(cmd *cobra.Command, output string) {
	cmd.Args = cobra.NoArgs
	cmd.Flags().StringVar(&f.Image, "image", "", "the operator's image, as a `reference`; by default that in settle.yaml")
	cmd.Flags().StringVarP(&f.output, "output", "o", "", output)
	complete(cmd, "output", cobra.ShellCompDirectiveDefault)
}

func (f *releaseFlags) defineVersion(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.Version, "version", "", "the semantic `version` of the release; by default the image's tag")
}

func (f *releaseFlags) release(cmd *cobra.Command) (*build.Release, error) {
	if cmd.Flags().Changed("output") && f.output == "" {
		return nil, usageError("--output needs a path that is not empty")
	}
	p, err := project.Find()
	if err != nil {
		return nil, err
	}
	output, err := checkGenerated(cmd.Context(), p)
	if err != nil {
		return nil, err
	}
	return build.New(p, output.Parts, f.Options)
}

// wrote says so, unless err is set, and returns err.
func (f *releaseFlags) wrote(cmd *cobra.Command, err error) error {
	if err == nil && f.output != "" {
		fmt.Fprintln(cmd.OutOrStdout(), "wrote", f.output)
	}
	return err
}

func newBuildImageCommand() *cobra.Command {
	var flags releaseFlags
	var opts build.ImageOptions
	var labels []string
	var checkout string
	cmd := &cobra.Command{
		Use:   "image",
		Short: "Build the operator's OCI image, without Docker",
		Long: `Build an image that holds a static program and CA roots, and runs as the user
65532. The same source and version of Go give the same digest. The image's name
with that digest goes to standard output, and all else to standard error.

For a project with no Go in it, the program is settle, and the image also holds
the watches file and what that names.

A push uses the credentials of "docker login", "podman login" or "skopeo login".`,
		Example: `  settle build image --output dist/image
  settle build image --image registry.example.com/team/widget-operator:1.2.0 --platform linux/amd64,linux/arm64 --push`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if flags.output == "" && !opts.Push {
				return usageError("say where the image goes, with --output or --push")
			}
			opts.Output, opts.Progress, opts.Labels = flags.output, cmd.ErrOrStderr(), map[string]string{}
			if opts.Settle = ownOrigin; checkout != "" {
				opts.Settle = func() (scaffold.Origin, error) { return scaffold.Origin{Dir: checkout}, nil }
			}
			for _, label := range labels {
				key, value, ok := strings.Cut(label, "=")
				if !ok || key == "" {
					return usageError(fmt.Sprintf("write the label %q as KEY=VALUE", label))
				}
				opts.Labels[key] = value
			}
			release, err := flags.release(cmd)
			if err != nil {
				return err
			}
			name, err := release.BuildImage(cmd.Context(), opts)
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), name)
			}
			return err
		},
	}
	flags.define(cmd, "write an OCI layout to this `directory`")
	flags.defineVersion(cmd)
	cmd.Flags().BoolVar(&opts.Push, "push", false, "push the image to its registry")
	cmd.Flags().StringSliceVar(&opts.Platforms, "platform", []string{"linux/" + runtime.GOARCH}, "the `platforms` to build for, separated by commas")
	cmd.Flags().StringVar(&opts.Base, "base", "", "build on this `image`: a reference, or the directory of an OCI layout")
	cmd.Flags().StringArrayVar(&labels, "label", nil, "add a label, as `KEY=VALUE`")
	cmd.Flags().StringVar(&checkout, "settle-path", "", "for a project with no Go in it, compile the settle in this `directory`")
	complete(cmd, "settle-path", cobra.ShellCompDirectiveFilterDirs)
	complete(cmd, "base", cobra.ShellCompDirectiveFilterDirs)
	return cmd
}

func newBuildChartCommand() *cobra.Command {
	var flags releaseFlags
	cmd := &cobra.Command{
		Use:   "chart",
		Short: "Write a Helm chart that installs the operator",
		Long: `Write a Helm chart that installs the operator under any name and in any
namespace. Its CRDs are upgraded with it, and outlast an uninstall.`,
		Example: "  settle build chart --image registry.example.com/team/widget-operator:1.2.0 --output dist/chart",
		RunE: func(cmd *cobra.Command, _ []string) error {
			release, err := flags.release(cmd)
			if err != nil {
				return err
			}
			return flags.wrote(cmd, release.WriteChart(flags.output))
		},
	}
	flags.define(cmd, "the chart's `directory`")
	flags.defineVersion(cmd)
	require(cmd, "output")
	return cmd
}

func newBuildBundleCommand() *cobra.Command {
	var flags releaseFlags
	var opts build.BundleOptions
	var push bool
	cmd := &cobra.Command{
		Use:   "bundle",
		Short: "Write a bundle for the Operator Lifecycle Manager",
		Long: `Write a registry+v1 bundle, whose webhooks use OLM's certificate. If the project
has something that a bundle cannot hold, the error names it.`,
		Example: `  settle build bundle --image registry.example.com/team/widget-operator:1.2.0 --output dist/bundle

  # Push it as registry.example.com/team/widget-operator-bundle:v1.3.0
  settle build bundle --image registry.example.com/team/widget-operator:1.3.0 --replaces 1.2.0 --push`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if flags.output == "" && !push {
				return usageError("say where the bundle goes, with --output or --push")
			}
			release, err := flags.release(cmd)
			if err != nil {
				return err
			}
			bundle, err := release.Bundle(opts)
			if err == nil && flags.output != "" {
				err = flags.wrote(cmd, bundle.Write(flags.output))
			}
			if err != nil || !push {
				return err
			}
			name, err := bundle.Push(cmd.Context())
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "pushed", name)
			}
			return err
		},
	}
	flags.define(cmd, "the bundle's `directory`")
	flags.defineVersion(cmd)
	cmd.Flags().BoolVar(&push, "push", false, "push the bundle's image, as IMAGE-bundle:vVERSION")
	cmd.Flags().StringSliceVar(&opts.Channels, "channels", []string{"stable"}, "its `channels`, separated by commas; the first is the default")
	cmd.Flags().StringVar(&opts.Replaces, "replaces", "", "the `version` that it upgrades")
	return cmd
}

func newBuildInstallerCommand() *cobra.Command {
	var flags releaseFlags
	cmd := &cobra.Command{
		Use:   "installer",
		Short: "Write one YAML file that installs the operator",
		Example: `  settle build installer --image registry.example.com/team/widget-operator:1.2.0 --output dist/install.yaml
  settle build installer --output - | kubectl apply --server-side -f -`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			release, err := flags.release(cmd)
			if err != nil {
				return err
			}
			text, err := release.Installer()
			switch {
			case err != nil:
				return err
			case flags.output == "-":
				_, err = cmd.OutOrStdout().Write(text)
				return err
			}
			return flags.wrote(cmd, cmp.Or(os.MkdirAll(filepath.Dir(flags.output), 0o755), os.WriteFile(flags.output, text, 0o644)))
		},
	}
	flags.define(cmd, "the `file` to write, or - for standard output")
	require(cmd, "output")
	return cmd
}
