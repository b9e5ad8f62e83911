package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func require(cmd *cobra.Command, flags ...string) {
	for _, flag := range flags {
		_ = cmd.MarkFlagRequired(flag) // fails only for a flag that does not exist
	}
}

// complete says what the shell offers as a flag's value. Otherwise it offers nothing.
func complete(cmd *cobra.Command, flag string, how cobra.ShellCompDirective, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, how)) // fails only for a flag that does not exist
}

// advise says what to do in place of Kubebuilder's flags, which are the keys of advice.
func advise(cmd *cobra.Command, advice map[string]string) {
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && advice[unknown.GetSpecifiedName()] != "" {
			return fmt.Errorf("%w; %s", err, advice[unknown.GetSpecifiedName()])
		}
		return err
	})
}
