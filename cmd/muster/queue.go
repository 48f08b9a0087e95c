package main

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/jobspec"
	"github.com/muster/muster/structs/view"
)

func init() {
	register(groupCluster, newQueuesCommand)
	register(groupCluster, func() *cobra.Command {
		return newParentCommand("queue", "Replace the queues, or print them as a file", newQueueApplyCommand(), newQueueExportCommand())
	})
}

func newQueuesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "queues",
		Short: "List the queues, with their shares and backlogs",
		Args:  arguments(),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, _ []string) error {
			queues, err := client.Queues(cmd.Context())
			if err != nil {
				return err
			}
			return printResult(cmd, queues, func(w io.Writer) { printQueues(w, queues) })
		}),
	}
	addJSONFlag(cmd)
	return cmd
}

func printQueues(w io.Writer, queues []view.Queue) {
	table := render.NewTable("QUEUE", "WEIGHT", "GUARANTEE", "LIMIT", "HELD", "BORROWED", "SHARE", "FAIR SHARE", "RUNNING", "PENDING")
	for _, q := range queues {
		table.Add(strings.Repeat("  ", strings.Count(q.Path, "/"))+path.Base(q.Path), q.Weight,
			describeAmounts(q.Guarantee), describeQuota(q.Limit), describeAmounts(q.Held), describeAmounts(q.Borrowed),
			fmt.Sprintf("%.0f%%", 100*q.Share), fmt.Sprintf("%.0f%%", 100*q.FairShare), q.Running, q.Pending)
	}
	table.Print(w)
}

func describeAmounts(a structs.Amounts) string {
	return describeQuota(structs.Quota{CPUs: unlessZero(a.CPUs), Memory: unlessZero(a.Memory), GPUs: unlessZero(a.GPUs)})
}

func unlessZero[T ~int64](amount T) *T {
	if amount == 0 {
		return nil
	}
	return &amount
}

func describeQuota(q structs.Quota) string {
	var parts []string
	count := func(amount fmt.Stringer, noun string) {
		if amount.String() != "1" {
			noun += "s"
		}
		parts = append(parts, amount.String()+" "+noun)
	}
	if q.GPUs != nil {
		count(q.GPUs, "GPU")
	}
	for _, model := range slices.Sorted(maps.Keys(q.GPUModels)) {
		count(q.GPUModels[model], model+" GPU")
	}
	if q.CPUs != nil {
		count(q.CPUs, "CPU")
	}
	if q.Memory != nil {
		parts = append(parts, q.Memory.Rounded())
	}
	return strings.Join(parts, ", ")
}

func newQueueApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Replace all the queues with those of a file",
		Long:  "Replace all the queues with those of a file, or change nothing if that would strand a job.",
		Args:  arguments("FILE"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			name, source, err := readSource(cmd, args[0])
			if err != nil {
				return err
			}
			queues, err := jobspec.ReadQueues(name, bytes.NewReader(source))
			if err != nil {
				return err
			}
			applied, err := client.ApplyQueues(cmd.Context(), queues)
			if err != nil {
				return err
			}
			for _, warning := range applied.Warnings {
				notify(cmd, "%s", warning)
			}
			return printResult(cmd, applied, func(w io.Writer) {
				for _, change := range applied.Changes {
					fmt.Fprintln(w, render.Line(change))
				}
				if len(applied.Changes) == 0 {
					fmt.Fprintln(w, "nothing changed")
				}
			})
		}),
	}
	addJSONFlag(cmd)
	return cmd
}

func newQueueExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print the queues as a file that `queue apply` takes",
		Args:  arguments(),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, _ []string) error {
			tree, err := client.QueueTree(cmd.Context())
			if err != nil {
				return err
			}
			file, err := jobspec.WriteQueues(tree.Queues)
			if err != nil {
				return err
			}
			return printResult(cmd, tree, func(w io.Writer) { fmt.Fprintf(w, "%s", file) })
		}),
	}
	addJSONFlag(cmd)
	return cmd
}

func validateQueues(cmd *cobra.Command, name string, source []byte) error {
	queues, err := jobspec.ReadQueues(name, bytes.NewReader(source))
	if err != nil {
		return err
	}
	tree, err := structs.NewQueueTree(queues)
	if err != nil {
		return err
	}
	return printResult(cmd, view.QueueTree{Queues: queues}, func(w io.Writer) {
		fmt.Fprintf(w, "The queues are valid. Jobs can run in %s.\n", strings.Join(tree.Leaves(), ", "))
	})
}
