package main

import (
	"github.com/spf13/cobra"

	"github.com/muster/muster/client/keeper"
)

func init() { register(groupDaemons, newKeeperCommand) }

func newKeeperCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "keeper",
		Short:              "Be the parent of a node's tasks (a client starts this itself)",
		Hidden:             true,
		DisableFlagParsing: true,
		RunE:               func(_ *cobra.Command, args []string) error { return keeper.Main(args) },
	}
}
