package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/settle-k8s/settle/internal/cli/scaffold"
	"github.com/settle-k8s/settle/internal/dev/controlplane"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the versions of settle and of what it is built with",
		Example: "  settle version",
		Args:    cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "settle %s\ncontroller-gen %s\nKubernetes %s\n%s %s/%s\n",
				cmp.Or(builtWith(scaffold.Module).Version, "(devel)"), cmp.Or(builtWith("sigs.k8s.io/controller-tools").Version, "(unknown)"),
				controlplane.KubernetesVersion, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}

// builtWith returns a module that is in this program, or the zero value.
func builtWith(path string) debug.Module {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == path && module.Replace == nil {
				return *module
			}
		}
	}
	return debug.Module{}
}

// ownOrigin returns the settle that this program was built from. Only a module that Go fetched has a checksum.
func ownOrigin() (scaffold.Origin, error) {
	if module := builtWith(scaffold.Module); module.Sum != "" {
		return scaffold.Origin{Version: module.Version}, nil
	}
	_, source, _, _ := runtime.Caller(0)
	if dir := filepath.Join(source, "..", "..", ".."); filepath.IsAbs(dir) && scaffold.IsCheckout(dir) {
		return scaffold.Origin{Dir: dir}, nil
	}
	return scaffold.Origin{}, usageError("this program was built from a checkout that it cannot find; name one with --settle-path")
}
