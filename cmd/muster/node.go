package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func init() {
	register(groupCluster, func() *cobra.Command {
		return newParentCommand("node", "Show, drain, resume or remove a node",
			newNodeStatusCommand(), newNodeDrainCommand(), newNodeResumeCommand(), newNodeRemoveCommand())
	})
}

func newNodeStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status NODE",
		Short: "Show a node's hardware, its health and what runs on it",
		Args:  arguments("NODE"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			node, err := client.Node(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return printResult(cmd, node, func(w io.Writer) { printNode(w, &node) })
		}),
	}
	addJSONFlag(cmd)
	return cmd
}

func printNode(w io.Writer, node *view.Node) {
	var fields render.Fields
	fields.Add("Node", node.Name)
	fields.Add("State", describeNodeState(node.State, node.Away))
	fields.Add("Deadline", render.Moment(node.DrainDeadline))
	if node.State == view.NodeDown {
		fields.Add("Down since", render.Moment(node.Since))
	} else {
		fields.Add("Up since", render.Moment(node.Since))
	}
	if node.Simulated {
		fields.Add("Simulated", "yes: it starts no processes")
	}
	fields.Add("Address", node.Address)
	fields.Add("Version", node.Version)
	fields.Add("Labels", describePairs(node.Labels))
	fields.Add("CPUs held", fmt.Sprintf("%v/%d", node.CPUsHeld, node.CPUs.Len()))
	fields.Add("CPU pool", node.Pool)
	fields.Add("Memory held", heldMemory(node.MemoryHeldBytes, node.MemoryBytes))
	fields.Add("GPUs held", heldGPUs(node.GPUs))
	fields.Add("Only for", node.Owner)
	for _, lack := range node.Unenforced {
		fields.Add("Not enforced", lack.What+": "+lack.Why)
	}
	fields.Print(w)

	numa := render.NewTable("NUMA", "CPUS", "MEMORY HELD")
	for _, part := range node.NUMA {
		numa.Add(part.ID, part.CPUs, heldMemory(part.MemoryHeldBytes, part.MemoryBytes))
	}
	fmt.Fprintln(w)
	numa.Print(w)

	if len(node.GPUs) > 0 {
		gpus := render.NewTable("GPU", "ID", "MODEL", "MEMORY", "NUMA", "HELD", "STATE", "EVIDENCE")
		for i, gpu := range node.GPUs {
			near := ""
			if gpu.NUMA != structs.NoNUMA {
				near = fmt.Sprint(gpu.NUMA)
			}
			gpus.Add(i, gpu.ID, gpu.Model, render.Size(gpu.MemoryBytes), near, gpu.Held, gpu.State, gpu.Evidence)
		}
		fmt.Fprintln(w)
		gpus.Print(w)
	}
	printAllocations(w, node.Allocations, true)
}

func newNodeDrainCommand() *cobra.Command {
	var request view.DrainRequest
	var deadline structs.Duration
	cmd := &cobra.Command{
		Use:   "drain NODE",
		Short: "Close a node, or one of its GPUs, to new work",
		Args:  arguments("NODE"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			fate := "may run to its end"
			if cmd.Flags().Changed("deadline") {
				request.Deadline, fate = &deadline, fmt.Sprintf("is stopped and requeued after %v", deadline)
			}
			node, err := client.Drain(cmd.Context(), args[0], request)
			if err != nil {
				return err
			}
			notify(cmd, "%s takes no new work, and what runs there %s", nodeOrGPU(node.Name, request.GPU), fate)
			return nil
		}),
	}
	cmd.Flags().Var(flagOf(&deadline, "duration"), "deadline", "requeue what still runs after this long; 0 for at once (default: let it finish)")
	cmd.Flags().StringVar(&request.GPU, "gpu", "", "only this `GPU`: its id, or its number in \"node status\"")
	return cmd
}

func newNodeResumeCommand() *cobra.Command {
	var request view.ResumeRequest
	cmd := &cobra.Command{
		Use:   "resume NODE",
		Short: "Reopen a node and its GPUs, after a drain or a GPU fault",
		Args:  arguments("NODE"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			node, err := client.Resume(cmd.Context(), args[0], request)
			if err != nil {
				return err
			}
			if node.State == view.NodeReady {
				notify(cmd, "%s takes work again", nodeOrGPU(node.Name, request.GPU))
			} else {
				notify(cmd, "%s is resumed, but the node is still %s", nodeOrGPU(node.Name, request.GPU), node.State)
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&request.GPU, "gpu", "", "only this `GPU`: its id, or its number in \"node status\"")
	return cmd
}

func newNodeRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove NODE",
		Short: "Take a node out of the cluster",
		Args:  arguments("NODE"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			if err := client.RemoveNode(cmd.Context(), args[0]); err != nil {
				return err
			}
			notify(cmd, "node %s is removed", args[0])
			return nil
		}),
	}
}

func nodeOrGPU(node, gpu string) string {
	if gpu != "" {
		return fmt.Sprintf("GPU %s of node %s", gpu, node)
	}
	return "node " + node
}
