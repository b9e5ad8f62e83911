// Command settle starts Kubernetes operators, generates their manifests, runs them on a
// local cluster, and asks running ones what they do.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/cli/build"
	"github.com/settle-k8s/settle/internal/cli/scaffold"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "settle",
		Short: "Develop Kubernetes controllers",
		Long: `Develop Kubernetes controllers and operators.

The exit code is 0 for success, 1 for a failure, and 2 for a mistake in the command line.`,
		Example: `  # See an operator at work
  settle demo

  # Write one, in an empty directory
  settle init --module example.com/widget-operator --domain example.com
  settle add api --group shop --version v1 --kind Widget
  settle dev --run`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	root.AddCommand(newAddCommand(), newBuildCommand(), newCheckCommand(), newDemoCommand(), newDevCommand(), newExplainCommand(), newGenerateCommand(), newInitCommand(), newRunCommand(), newStatusCommand(), newVersionCommand())
	return root
}

// run executes a command line and returns the exit code.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	checkStockCommands(root)

	// Cobra has checked the rest of the command line by the time it calls this.
	accepted := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		accepted = err == nil
		return err
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "%s: %v\n", cmd.CommandPath(), err)
	if !accepted || errors.As(err, new(usageError)) || errors.As(err, new(scaffold.InputError)) || errors.As(err, new(build.InputError)) {
		fmt.Fprintf(stderr, "Run %q for usage.\n", cmd.CommandPath()+" --help")
		return exitUsage
	}
	return exitFailure
}

// checkStockCommands has Cobra's own commands refuse a wrong argument, for which they would print help and succeed.
func checkStockCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "completion":
			cmd.Example = "  source <(settle completion bash)"
			cmd.RunE = func(*cobra.Command, []string) error { return usageError("name a shell: bash, zsh, fish or powershell") }
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				topic, rest, err := root.Find(args)
				return cmp.Or(err, cobra.NoArgs(topic, rest))
			}
		}
	}
}

// A usageError is a mistake in the command line that Cobra cannot see.
type usageError string

func (e usageError) Error() string { return string(e) }
