package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// A group is a heading in the help.
type group string

const (
	groupJobs    group = "Jobs:"
	groupCluster group = "Nodes and the cluster:"
	groupDaemons group = "Starting a cluster:"
	groupAccess  group = "Access:"
	groupMachine group = "This machine:"
)

type registration struct {
	group group
	build func() *cobra.Command
}

var registered []registration

// register adds a top-level command. Each command's file calls it from init, so
// a file that is built only for Linux brings its command only there.
func register(under group, build func() *cobra.Command) {
	registered = append(registered, registration{under, build})
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "muster",
		Short: "Muster schedules GPU training and batch work on your own machines",
		Example: `  muster run --local -- python train.py   one job, with no cluster
  muster dev                              a lasting cluster on this machine
  muster run --gpus 2 -- python train.py  a job on that cluster`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(usageError)
	for _, heading := range []group{groupJobs, groupCluster, groupDaemons, groupAccess, groupMachine} {
		for _, entry := range registered {
			if entry.group != heading {
				continue
			}
			if !root.ContainsGroup(string(heading)) {
				root.AddGroup(&cobra.Group{ID: string(heading), Title: string(heading)})
			}
			command := entry.build()
			command.GroupID = string(heading)
			root.AddCommand(command)
		}
	}
	return root
}

// newParentCommand makes a command that only holds others. Unlike cobra's
// default, it fails on a name that is not one of them.
func newParentCommand(name, short string, children ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use:                        name,
		Short:                      short,
		SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q: did you mean `%s %s`?", args[0], cmd.CommandPath(), near[0])
			}
			return usageError(cmd, fmt.Errorf("unknown command %q", args[0]))
		},
	}
	parent.AddCommand(children...)
	return parent
}

// arguments requires exactly the named arguments, and says which one is missing.
func arguments(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return usageError(cmd, fmt.Errorf("missing %s", strings.Join(names[len(args):], " and ")))
		case len(args) > len(names):
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[len(names)]))
		}
		return nil
	}
}

// usageError points from a mistake on the command line to the help.
func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w (see `%s --help`)", err, cmd.CommandPath())
}
