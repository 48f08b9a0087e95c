package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func init() { register(groupCluster, newNodesCommand) }

func newNodesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "List the nodes, and how much of each is held",
		Args:  arguments(),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, _ []string) error {
			nodes, err := sdk.Collect(client.Nodes(cmd.Context()))
			if err != nil {
				return err
			}
			return printResult(cmd, nodes, func(w io.Writer) {
				if len(nodes) == 0 {
					notify(cmd, "there are no nodes yet: `muster token join client` makes the token that `muster client --join` needs")
					return
				}
				printNodes(w, nodes)
			})
		}),
	}
	addJSONFlag(cmd)
	return cmd
}

func printNodes(w io.Writer, nodes []view.Node) {
	table := render.NewTable("NAME", "STATE", "RUNNING", "CPUS", "MEMORY", "GPUS", "GPU MODEL", "ONLY FOR", "NOT ENFORCED")
	for _, node := range nodes {
		var models []string
		for _, gpu := range node.GPUs {
			if !slices.Contains(models, gpu.Model) {
				models = append(models, gpu.Model)
			}
		}
		table.Add(node.Name, describeNodeState(node.State, node.Away), node.Live, fmt.Sprintf("%v/%d", node.CPUsHeld, node.CPUs.Len()),
			heldMemory(node.MemoryHeldBytes, node.MemoryBytes), heldGPUs(node.GPUs), strings.Join(models, ", "), node.Owner, unenforced(&node))
	}
	table.Print(w)
}

// unenforced lists the kinds of isolation that a node lacks.
func unenforced(node *view.Node) string {
	var kinds []string
	for _, lack := range node.Unenforced {
		kinds = append(kinds, lack.What)
	}
	return strings.Join(kinds, ", ")
}

func heldMemory(held, total int64) string {
	return cmp.Or(render.Size(held), "0") + "/" + structs.Bytes(total).Rounded()
}

func heldGPUs(gpus []view.NodeGPU) string {
	if len(gpus) == 0 {
		return ""
	}
	var held structs.MilliGPU
	states := map[view.GPUState]int{}
	for _, gpu := range gpus {
		held += gpu.Held
		states[gpu.State]++
	}
	text := fmt.Sprintf("%v/%d", held, len(gpus))
	if out := joinCounts([]string{"faulty", "draining", "drained"}, states[view.GPUFaulty], states[view.GPUDraining], states[view.GPUDrained]); out != "" {
		text += " (" + out + ")"
	}
	return text
}

func describeNodeState(state view.NodeState, away bool) string {
	if away {
		return string(state) + " (not connected)"
	}
	return string(state)
}
