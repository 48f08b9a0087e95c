package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/nodeenv"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func init() { register(groupMachine, newFingerprintCommand) }

func newFingerprintCommand() *cobra.Command {
	var options nodeenv.Options
	cmd := &cobra.Command{
		Use:   "fingerprint",
		Short: "Show this machine's CPUs, NUMA nodes, memory and GPUs",
		Args:  arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			machine, err := nodeenv.Discover(cmd.Context(), options)
			if err != nil {
				return err
			}
			shown := view.NewFingerprint(&machine.Hardware)
			shown.UsableCPUs, shown.UsableMemoryBytes = machine.UsableCPUs, int64(machine.UsableMemory)
			shown.Problems = machineFindings(machine)
			return printResult(cmd, shown, func(w io.Writer) {
				machineTree(&machine.Hardware, &shown).print(w, "", "")
				fmt.Fprintf(w, "\nThis process may use %s.\n", cpusAndMemory(machine.UsableCPUs, machine.UsableMemory))
				printFindings(w, shown.Problems)
			})
		},
	}
	addDiscoveryFlags(cmd, &options)
	return cmd
}

func addDiscoveryFlags(cmd *cobra.Command, options *nodeenv.Options) {
	cmd.Flags().StringVar(&options.Sysroot, "sysroot", "", "read a dump of sys and proc in this `folder`, in place of this machine")
	cmd.Flags().BoolVar(&options.OpenCLCPU, "opencl-cpu", false, "count OpenCL's CPU devices as GPUs")
	cmd.MarkFlagsMutuallyExclusive("sysroot", "opencl-cpu")
	addJSONFlag(cmd)
}

// A twig is one line of a drawn tree, and the lines below it.
type twig struct {
	text  string
	twigs []twig
}

// print starts t's own line with first, and those below it with rest.
func (t twig) print(w io.Writer, first, rest string) {
	fmt.Fprintln(w, first+render.Line(t.text))
	for i, below := range t.twigs {
		if i < len(t.twigs)-1 {
			below.print(w, rest+"├─ ", rest+"│  ")
		} else {
			below.print(w, rest+"└─ ", rest+"   ")
		}
	}
}

// machineTree puts NUMA nodes first, and not sockets, because those are what tasks
// are placed on, and either may hold several of the other.
func machineTree(h *structs.Hardware, shown *view.Fingerprint) twig {
	top := twig{text: fmt.Sprintf("Machine: %s, %s, %s, %s, %s", render.Count(shown.Sockets, "socket"), render.Count(shown.Cores, "core"),
		render.Count(shown.CPUs, "CPU"), h.Memory().Rounded(), render.Count(len(h.GPUs), "GPU"))}
	for _, node := range h.NUMA {
		text := fmt.Sprintf("NUMA node %d: %s", node.ID, cpusAndMemory(node.CPUs, node.Memory))
		if len(node.Distances) > 1 {
			text += fmt.Sprintf(", distances %v", node.Distances)
		}
		top.twigs = append(top.twigs, twig{text, append(socketTwigs(h, node.ID), deviceTwigs(h, node.ID)...)})
	}
	top.twigs = append(top.twigs, deviceTwigs(h, structs.NoNUMA)...)
	return top
}

func socketTwigs(h *structs.Hardware, node structs.NUMAID) []twig {
	var sockets []int
	cores, cpus := map[int]int{}, map[int]structs.CPUSet{}
	for _, core := range h.Cores {
		if core.NUMA == node {
			sockets = append(sockets, core.Socket)
			cores[core.Socket]++
			cpus[core.Socket] = cpus[core.Socket].Union(core.CPUs)
		}
	}
	slices.Sort(sockets)
	var twigs []twig
	for _, socket := range slices.Compact(sockets) {
		twigs = append(twigs, twig{text: fmt.Sprintf("Socket %d: %s, CPUs %v", socket, render.Count(cores[socket], "core"), cpus[socket])})
	}
	return twigs
}

func deviceTwigs(h *structs.Hardware, node structs.NUMAID) []twig {
	var twigs []twig
	for position, gpu := range h.GPUs {
		if gpu.NUMA == node {
			twigs = append(twigs, gpuTwig(position, &gpu))
		}
	}
	for _, adapter := range h.RDMA {
		if adapter.NUMA == node {
			twigs = append(twigs, twig{text: fmt.Sprintf("RDMA %s: PCI %s", adapter.Name, adapter.PCI)})
		}
	}
	return twigs
}

func gpuTwig(position int, gpu *structs.GPU) twig {
	top := twig{text: fmt.Sprintf("GPU %d: %s", position, gpu.Model)}
	if gpu.Memory > 0 {
		top.text += ", " + gpu.Memory.Rounded()
	}
	for _, facts := range [][]string{
		{gpuFact("id", gpu.ID), gpuFact("part of", gpu.Parent), gpuFact("PCI", gpu.PCI)},
		{gpuFact("capability", gpu.Capability), gpuFact("driver", gpu.Driver), gpuFact("OpenCL", gpu.OpenCLVersion), gpuFact("compute units", gpu.ComputeUnits)},
		directLinks(gpu),
	} {
		if known := slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }); len(known) > 0 {
			top.twigs = append(top.twigs, twig{text: strings.Join(known, "; ")})
		}
	}
	return top
}

// gpuFact is empty for what is unknown.
func gpuFact[T comparable](label string, value T) string {
	var unknown T
	if value == unknown {
		return ""
	}
	return fmt.Sprint(label, " ", value)
}

// directLinks groups a GPU's peers by how many links lead to them, most first.
func directLinks(gpu *structs.GPU) []string {
	peers := map[int]structs.Ranges{}
	for peer, score := range gpu.Links {
		if count := int(score / structs.LinkDirect); count > 0 {
			peers[count] = peers[count].With(peer)
		}
	}
	var groups []string
	for _, count := range slices.Backward(slices.Sorted(maps.Keys(peers))) {
		groups = append(groups, fmt.Sprintf("%s to GPU %v", render.Count(count, "link"), peers[count]))
	}
	return groups
}

func cpusAndMemory(cpus structs.CPUSet, memory structs.Bytes) string {
	if cpus.IsZero() {
		return "no CPUs and " + memory.Rounded()
	}
	return fmt.Sprintf("CPUs %v and %s", cpus, memory.Rounded())
}
