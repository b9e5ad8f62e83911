package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/cli/devloop"
	"github.com/settle-k8s/settle/internal/cli/program"
	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/check"
)

type checkFlags struct {
	manifests, steps, ignore []string
	faults, variations       []string
	account, output          string
	options                  check.Options
}

func newCheckCommand() *cobra.Command {
	var flags checkFlags
	cmd := &cobra.Command{
		Use:   "check [--manifests PATH] --step FILE... -- COMMAND...",
		Short: "Find the crash and retry bugs of any controller",
		Long: `Run a controller, in any language, against a simulated cluster on loopback.
The command must find its cluster through $KUBECONFIG, and run until it is stopped.

Each run starts the command, applies each step and waits until nothing changes,
and at the end deletes what it applied. The runs differ in their faults, such as
a kill after one of the writes, and in variations of the steps. Several go at
once, so turn off whatever listens on a fixed port. The command is not confined:
whatever else it calls, it calls hundreds of times.

The exit code is 1 if there is a finding.`,
		Example: `  settle check --manifests config/crd --step create.yaml --step scale.yaml -- bin/manager --health-probe-bind-address=0

  # Only crashes
  settle check --manifests crd.yaml --step app.yaml --faults crash -- python3 operator.py`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || cmd.ArgsLenAtDash() != 0 {
				return errors.New(`put the command to check after "--", and each file after a --step of its own`)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flags.parse(cmd); err != nil {
				return err
			}
			return runCheck(cmd, flags, args)
		},
	}
	f, o := cmd.Flags(), &flags.options
	f.StringArrayVar(&flags.manifests, "manifests", nil, "install the file or directory at `PATH` before each run (repeatable; default: the project's CRDs)")
	f.StringArrayVar(&flags.steps, "step", nil, "apply the objects in `FILE`, and settle (repeatable)")
	f.StringSliceVar(&flags.faults, "faults", nil, "try only these `FAULTS`: "+strings.Join(names(check.AllFaults()), ", "))
	f.StringSliceVar(&flags.variations, "variations", nil, "try only these `VARIATIONS`, which --faults otherwise turns off: "+strings.Join(names(check.AllVariations()), ", "))
	f.StringArrayVar(&flags.ignore, "ignore", nil, "let `KIND[:PATH,...]` differ and change for ever (repeatable)")
	f.StringArrayVar(&o.Accepted, "accept", nil, "do not fail for the finding of this `NAME` (repeatable)")
	f.StringVar(&flags.account, "service-account", "", "allow only what the manifests grant to `NAMESPACE/NAME`")
	f.DurationVar(&o.Quiet, "settle-after", 5*time.Second, "how long nothing must change; more than the program's longest wait")
	f.IntVar(&o.Parallel, "parallel", 2*runtime.GOMAXPROCS(0), "make `N` runs at once")
	f.IntVar(&o.Seeds, "seeds", 1, "repeat the search with `N` seeds")
	f.StringVar(&o.Replay, "replay", "", "play only the `RUN` that a finding named, and print its story with the program's output")
	f.StringVarP(&flags.output, "output", "o", "text", "print the report in this `FORMAT`: text or json")
	require(cmd, "step")
	complete(cmd, "manifests", cobra.ShellCompDirectiveDefault)
	complete(cmd, "step", cobra.ShellCompDirectiveDefault)
	complete(cmd, "faults", cobra.ShellCompDirectiveNoFileComp, names(check.AllFaults())...)
	complete(cmd, "variations", cobra.ShellCompDirectiveNoFileComp, names(check.AllVariations())...)
	complete(cmd, "output", cobra.ShellCompDirectiveNoFileComp, "text", "json")
	return cmd
}

func names[T ~string](all []T) (texts []string) {
	for _, name := range all {
		texts = append(texts, string(name))
	}
	return texts
}

// chosen returns nil if the flag was not given.
func chosen[T ~string](cmd *cobra.Command, flag string, given []string, all []T) ([]T, error) {
	if !cmd.Flags().Changed(flag) {
		return nil, nil
	}
	list := []T{}
	for _, name := range given {
		if !slices.Contains(all, T(name)) {
			return nil, usageError(fmt.Sprintf("--%s was given %q, which is none of %s", flag, name, strings.Join(names(all), ", ")))
		}
		list = append(list, T(name))
	}
	return list, nil
}

func (f *checkFlags) parse(cmd *cobra.Command) (err error) {
	o := &f.options
	o.ServiceAccount.Namespace, o.ServiceAccount.Name, _ = strings.Cut(f.account, "/")
	switch {
	case f.output != "text" && f.output != "json":
		return usageError("--output must be text or json")
	case o.Parallel < 1 || o.Seeds < 1:
		return usageError("--parallel and --seeds must be at least 1")
	case o.Quiet < time.Second || o.Quiet > time.Hour:
		return usageError("--settle-after must be between 1s and 1h")
	case f.account != "" && (o.ServiceAccount.Namespace == "" || o.ServiceAccount.Name == ""):
		return usageError("--service-account needs both a namespace and a name, as in system/manager")
	case slices.Contains(f.steps, "") || slices.Contains(f.manifests, ""):
		return usageError("--step and --manifests need a path that is not empty")
	}
	for _, text := range f.ignore {
		kind, paths, some := strings.Cut(text, ":")
		ignored := check.Ignored{Kind: kind}
		if some {
			ignored.Paths = strings.Split(paths, ",")
		}
		if kind == "" || slices.Contains(ignored.Paths, "") {
			return usageError("--ignore needs a kind and paths that are not empty, as in Database:status.lastSeen")
		}
		o.Ignored = append(o.Ignored, ignored)
	}
	if o.Faults, err = chosen(cmd, "faults", f.faults, check.AllFaults()); err == nil {
		o.Variations, err = chosen(cmd, "variations", f.variations, check.AllVariations())
	}
	return err
}

func runCheck(cmd *cobra.Command, flags checkFlags, command []string) (err error) {
	opts := flags.options
	if opts.Cluster.Manifests, err = checkManifests(flags.manifests); err != nil {
		return err
	}
	steps := make([][]manifest.Object, len(flags.steps))
	for i, path := range flags.steps {
		if steps[i], err = manifest.Read(path); err != nil {
			return err
		}
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "Playing the steps without faults.")
	var told time.Time
	opts.Progress = func(played, planned int) {
		if time.Since(told) > 5*time.Second {
			told = time.Now()
			fmt.Fprintf(cmd.ErrOrStderr(), "Played %d of the %d runs planned so far.\n", played, planned)
		}
	}
	report, err := program.Check(cmd.Context(), command, steps, opts)
	open, found := errors.AsType[check.Findings](err)
	switch {
	case cmd.Context().Err() != nil:
		report.Incomplete, err = true, errors.New("interrupted")
	case found:
		err = fmt.Errorf("findings: %d", len(open))
	case err != nil:
		return err
	}
	if flags.output == "json" {
		return errors.Join(printCheckJSON(cmd.OutOrStdout(), report, opts), err)
	}
	printCheck(cmd.OutOrStdout(), report, opts)
	return err
}

// checkManifests falls back on the CRDs of the project, if there is one.
func checkManifests(paths []string) ([]manifest.Object, error) {
	if len(paths) > 0 {
		return manifest.Read(paths...)
	}
	p, err := project.Find()
	if errors.Is(err, project.ErrNone) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	all, err := devloop.Manifests(p)
	crds, _ := manifest.SplitCRDs(all)
	return crds, err
}

func printCheck(w io.Writer, report check.Report, opts check.Options) {
	open := report.Findings.Open()
	if len(open) > 0 {
		fmt.Fprintf(w, "%s\n\n", open.Text(func(f *check.Finding) string {
			advice := "\nTo replay it, add --replay " + shellQuote(f.ID)
			if !f.Blocks {
				advice += "\nTo accept it, add --accept " + shellQuote(f.Name)
			}
			return advice
		}))
	} else if report.Story != "" {
		fmt.Fprintf(w, "The replayed run passed:\n%s\n", report.Story)
	}
	if len(open) == 0 && !report.Incomplete {
		fmt.Fprintf(w, "%d runs passed.\n", report.Runs)
	}
	for _, note := range report.Notes(opts) {
		fmt.Fprintln(w, note)
	}
}

func printCheckJSON(w io.Writer, report check.Report, opts check.Options) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		Runs     int            `json:"runs"`
		Complete bool           `json:"complete"`
		Findings check.Findings `json:"findings"`
		Notes    []string       `json:"notes,omitempty"`
		Story    string         `json:"story,omitempty"`
	}{report.Runs, !report.Incomplete, append(check.Findings{}, report.Findings...), report.Notes(opts), report.Story})
}
