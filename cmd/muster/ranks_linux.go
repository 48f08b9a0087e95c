package main

import (
	"github.com/spf13/cobra"

	"github.com/muster/muster/client/ranks"
)

func init() { register(groupDaemons, newRanksCommand) }

func newRanksCommand() *cobra.Command {
	return &cobra.Command{
		Use:                ranks.Subcommand,
		Short:              "Run one rank for each GPU of a task (a client starts this itself)",
		Hidden:             true,
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			code, err := ranks.Main(cmd.Context(), args)
			if code != 0 {
				return exitCode(code)
			}
			return err
		},
	}
}
