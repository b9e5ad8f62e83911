package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/cli/scaffold"
)

func newAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "add",
		Short:      "Add a kind, a controller or a webhook to a project",
		SuggestFor: []string{"create"},
		Long: `Add working code to a project, and bring go.mod and the generated files up to
date. It creates files, and inserts lines above the +settle:insert comments. If
it cannot do that without overwriting something, it writes nothing.`,
		Example: `  settle add api --group shop --version v1 --kind Widget
  settle add controller --kind Deployment
  settle add webhook --kind Widget`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return usageError("say what to add: api, controller or webhook") },
	}
	cmd.AddCommand(newAddAPICommand(), newAddControllerCommand(), newAddWebhookCommand())
	return cmd
}

func newAddAPICommand() *cobra.Command {
	var api scaffold.API
	cmd := &cobra.Command{
		Use:   "api --group GROUP --version VERSION --kind KIND",
		Short: "Define a custom kind, with a controller, a test and a sample",
		Long: `Define a custom kind, with a working controller, a test and a sample. For a kind
that the project has, add the types and a sample of another version. Those start
with the example's fields, and the first version stays the stored one.

The project's domain is added to the group, unless the group ends in it or is it.`,
		Example: `  # widgets.shop.example.com, if the project's domain is example.com
  settle add api --group shop --version v1 --kind Widget

  settle add api --group shop --version v1 --kind Cactus --plural cacti --cluster-scoped`,
		Args: cobra.NoArgs,
		RunE: adding(func(ctx context.Context, p *project.Project, own []generate.Kind) (*scaffold.Plan, error) {
			root, err := p.Go(ctx, "list", "-e", "-find", "-f", "{{.ImportPath}}", ".")
			if err != nil {
				return nil, err
			}
			return scaffold.AddAPI(p, root, own, api)
		}),
	}
	cmd.Flags().StringVar(&api.Group, "group", "", "the API `GROUP`, without the project's domain")
	cmd.Flags().StringVar(&api.Version, "version", "", "the API `VERSION`, such as v1 or v1alpha1")
	cmd.Flags().StringVar(&api.Kind, "kind", "", "the `KIND`, such as Widget")
	cmd.Flags().StringVar(&api.Plural, "plural", "", "the resource's `NAME`; by default the kind's English plural")
	cmd.Flags().BoolVar(&api.ClusterScoped, "cluster-scoped", false, "make a kind whose objects have no namespace")
	require(cmd, "group", "version", "kind")
	const both = `it writes both the types and a controller; for a kind that exists, use "settle add controller"`
	advise(cmd, map[string]string{"resource": both, "controller": both, "namespaced": "a kind is namespaced unless you pass --cluster-scoped"})
	return cmd
}

func newAddControllerCommand() *cobra.Command {
	var c scaffold.Controller
	cmd := &cobra.Command{
		Use:   "controller --kind KIND",
		Short: "Add a controller and a test for a kind that exists",
		Long: `Add a working controller and a test for a built-in kind, or for a third party's,
whose group and version you give in full. Its objects are unstructured, unless
--package names their Go type's package.

A kind of your own gets its main controller from "settle add api". With
--condition, add a further one that keeps that condition, which Ready waits for.`,
		Example: `  settle add controller --kind Deployment
  settle add controller --kind HorizontalPodAutoscaler --group autoscaling --version v1

  # A third party's kind
  settle add controller --group cert-manager.io --version v1 --kind Certificate

  # A further controller for your own
  settle add controller --kind Widget --condition BackedUp`,
		Args: cobra.NoArgs,
		RunE: adding(func(_ context.Context, p *project.Project, own []generate.Kind) (*scaffold.Plan, error) {
			return scaffold.AddController(p, own, c)
		}),
	}
	bindSelector(cmd, &c.Selector)
	cmd.Flags().StringVar(&c.Condition, "condition", "", "the `TYPE` of the condition that a further controller of your own kind keeps")
	cmd.Flags().StringVar(&c.Package, "package", "", "the import `PATH` of a third party's Go type, in a package with AddToScheme")
	cmd.Flags().StringVar(&c.Plural, "plural", "", "the `NAME` of a third party's resource; by default the kind's English plural")
	cmd.Flags().BoolVar(&c.ClusterScoped, "cluster-scoped", false, "say that a third party's objects have no namespace")
	return cmd
}

func newAddWebhookCommand() *cobra.Command {
	var kind scaffold.Selector
	var conversion bool
	cmd := &cobra.Command{
		Use:   "webhook --kind KIND",
		Short: "Add defaulting and validation, or conversion, for a kind",
		Long: `Add a webhook that defaults and validates a kind, of your own or a built-in one.

With --conversion, add instead a conversion and a test between the stored version
of your kind and each other version that has none, or the one that --version names.`,
		Example: `  settle add webhook --kind Widget
  settle add webhook --kind Pod

  # Once Widget has two versions
  settle add webhook --kind Widget --conversion`,
		Args: cobra.NoArgs,
		RunE: adding(func(_ context.Context, p *project.Project, own []generate.Kind) (*scaffold.Plan, error) {
			if conversion {
				return scaffold.AddConversion(p, own, kind)
			}
			return scaffold.AddWebhook(p, own, kind)
		}),
	}
	bindSelector(cmd, &kind)
	cmd.Flags().BoolVar(&conversion, "conversion", false, "add conversion between the kind's versions, instead of defaulting and validation")
	const both = "it writes both defaulting and validation, and you delete what you do not need"
	advise(cmd, map[string]string{"defaulting": both, "programmatic-validation": both, "spoke": "--conversion covers every version, or the one that --version names"})
	return cmd
}

func bindSelector(cmd *cobra.Command, s *scaffold.Selector) {
	cmd.Flags().StringVar(&s.Kind, "kind", "", "the `KIND`")
	cmd.Flags().StringVar(&s.Group, "group", "", "its API `GROUP`, if several have it")
	cmd.Flags().StringVar(&s.Version, "version", "", "its API `VERSION`; by default the stored or the most mature one")
	require(cmd, "kind")
}

// adding returns a command's function, which carries out a plan for the project that it is run in.
func adding(plan func(context.Context, *project.Project, []generate.Kind) (*scaffold.Plan, error)) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		p, err := project.Find()
		if err != nil {
			return err
		}
		if !p.HasGo() {
			return fmt.Errorf(`this project has no Go in it; add an entry to %s, and run "settle generate"`, p.Watches)
		}
		output, err := generate.Run(cmd.Context(), p)
		if err != nil {
			return err
		}
		planned, err := plan(cmd.Context(), p, output.Kinds)
		if err != nil {
			return err
		}
		if err := output.CheckEdits(); err != nil {
			return err
		}
		return carryOut(cmd.Context(), planned, cmd.OutOrStdout())
	}
}
