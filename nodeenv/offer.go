package nodeenv

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/structs"
)

// Offer is the part of a machine that its operator gives to the cluster. The zero
// Offer is all that is usable, less a reserve of memory.
type Offer struct {
	CPUs   structs.CPUSet
	Memory structs.Bytes
	// GPUs lists positions in Hardware.GPUs and ids, as in "0-3,GPU-5d1f…", or is
	// "none" or "all".
	GPUs string
}

// The default reserve, for the kernel, the agent and logins, is a twentieth of
// the memory within these bounds.
const (
	minReserve = 256 * structs.MiB
	maxReserve = 16 * structs.GiB
)

// Offer returns the hardware that a node making this offer has.
func (m *Machine) Offer(offer Offer) (structs.Hardware, error) {
	cpus, cpuErr := m.offerCPUs(offer.CPUs)
	memory, memoryErr := m.offerMemory(offer.Memory)
	gpus, gpuErr := m.offerGPUs(offer.GPUs)
	if err := errors.Join(cpuErr, memoryErr, gpuErr); err != nil {
		return structs.Hardware{}, err
	}

	offered := structs.Hardware{
		NUMA: m.offerNUMA(cpus, memory),
		GPUs: pick(m.Hardware.GPUs, gpus),
		RDMA: slices.Clone(m.Hardware.RDMA),
	}
	for _, node := range offered.NUMA {
		offered.CPUs = offered.CPUs.Union(node.CPUs)
	}
	left := offered.CPUs
	for cpu := range offered.CPUs.All() {
		if left.Contains(cpu) {
			core := m.Hardware.Cores[slices.IndexFunc(m.Hardware.Cores, func(c structs.Core) bool { return c.CPUs.Contains(cpu) })]
			core.CPUs = core.CPUs.Intersect(left)
			offered.Cores, left = append(offered.Cores, core), left.Minus(core.CPUs)
		}
	}
	for i := range offered.GPUs {
		gpu := &offered.GPUs[i]
		gpu.Links, gpu.NUMA = pick(gpu.Links, gpus), listedNode(&offered, gpu.NUMA)
	}
	for i := range offered.RDMA {
		offered.RDMA[i].NUMA = listedNode(&offered, offered.RDMA[i].NUMA)
	}
	if err := offered.Validate(); err != nil {
		return structs.Hardware{}, fmt.Errorf("this machine cannot be a node: %w", err)
	}
	return offered, nil
}

func (m *Machine) offerCPUs(wanted structs.CPUSet) (structs.CPUSet, error) {
	if unusable := wanted.Minus(m.UsableCPUs); !unusable.IsZero() {
		return wanted, fmt.Errorf("--cpus names %v, but this process can use only CPUs %v", unusable, m.UsableCPUs)
	}
	return narrow(m.UsableCPUs, wanted), nil
}

func (m *Machine) offerMemory(wanted structs.Bytes) (structs.Bytes, error) {
	switch {
	case m.UsableMemory == 0:
		return 0, errors.New("no NUMA node has both CPUs and memory that this process may use")
	case wanted > m.UsableMemory:
		return 0, fmt.Errorf("--memory is %v, but this process can use only %v", wanted, wholeMiB(m.UsableMemory))
	case wanted > 0:
		return wanted, nil
	}
	reserve := min(max(m.UsableMemory/20, minReserve), maxReserve, m.UsableMemory/2)
	return wholeMiB(m.UsableMemory - reserve), nil
}

func wholeMiB(b structs.Bytes) structs.Bytes { return b - b%structs.MiB }

// offerNUMA returns the nodes that have a part in an offer. A node that has
// nothing to offer stays if a GPU is on it, so that the distance to that GPU is
// still known.
func (m *Machine) offerNUMA(cpus structs.CPUSet, memory structs.Bytes) []structs.NUMANode {
	nodes := slices.Clone(m.Hardware.NUMA)
	near, far := map[structs.NUMAID]structs.Bytes{}, maps.Clone(m.taskMemory)
	for i := range nodes {
		node := &nodes[i]
		node.CPUs, node.Memory = node.CPUs.Intersect(cpus), 0
		if !node.CPUs.IsZero() {
			near[node.ID], far[node.ID] = far[node.ID], 0
		}
	}
	// What is held back comes from every node alike, as the kernel needs room on
	// each. The rest is offered beside the CPUs first.
	nearShare := min(memory, max(scale(sum(near), memory, sum(m.taskMemory)), sum(near)-sum(near)/20, memory-sum(far)))
	spread(nodes, near, nearShare)
	spread(nodes, far, memory-nearShare)

	var kept []int
	for i, node := range nodes {
		hasGPU := slices.ContainsFunc(m.Hardware.GPUs, func(gpu structs.GPU) bool { return gpu.NUMA == node.ID })
		if !node.CPUs.IsZero() || node.Memory > 0 || hasGPU {
			kept = append(kept, i)
		}
	}
	return selectNodes(nodes, kept[:min(len(kept), structs.MaxNUMANodes)])
}

// spread adds exactly amount to the nodes, in proportion to their room.
func spread(nodes []structs.NUMANode, room map[structs.NUMAID]structs.Bytes, amount structs.Bytes) {
	left := sum(room)
	for i := range nodes {
		own := room[nodes[i].ID]
		share := min(own, max(wholeMiB(scale(amount, own, left)), amount-(left-own)))
		nodes[i].Memory += share
		amount, left = amount-share, left-own
	}
}

// scale returns amount * part / whole.
func scale(amount, part, whole structs.Bytes) structs.Bytes {
	if part == 0 {
		return 0
	}
	return structs.Bytes(float64(amount) * (float64(part) / float64(whole)))
}

func sum(amounts map[structs.NUMAID]structs.Bytes) (total structs.Bytes) {
	for _, amount := range amounts {
		total += amount
	}
	return total
}

// offerGPUs returns positions in m.Hardware.GPUs, in order.
func (m *Machine) offerGPUs(list string) ([]int, error) {
	gpus := m.Hardware.GPUs
	switch strings.ToLower(strings.TrimSpace(list)) {
	case "none":
		return nil, nil
	case "all":
		return slices.Collect(structs.Span(0, len(gpus)).All()), nil
	case "":
		return m.defaultGPUs(), nil
	}
	var positions []int
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSpace(name)
		before := len(positions)
		if ranges, err := structs.ParseRanges(name); err == nil && len(ranges) > 0 && ranges[len(ranges)-1].Last < len(gpus) {
			positions = slices.AppendSeq(positions, ranges.All())
		}
		for i, gpu := range gpus {
			if name != "" && (strings.EqualFold(name, string(gpu.ID)) || strings.EqualFold(name, string(gpu.Parent))) {
				positions = append(positions, i)
			}
		}
		if len(positions) == before {
			return nil, fmt.Errorf("--gpus names %q, which is not among this machine's %d usable GPUs: "+
				"give positions from 0 or ids, as `muster fingerprint` shows them, or none", name, len(gpus))
		}
	}
	slices.Sort(positions)
	return slices.Compact(positions), nil
}

// defaultGPUs leaves out the graphics that are built into a CPU if there is
// anything better, since a task that asks for a GPU does not mean those.
func (m *Machine) defaultGPUs() []int {
	var builtIn, separate []int
	for i := range m.devices {
		if m.devices[i].integrated {
			builtIn = append(builtIn, i)
		} else {
			separate = append(separate, i)
		}
	}
	if len(separate) == 0 {
		return builtIn
	}
	return separate[:min(len(separate), structs.MaxGPUs)]
}

// listedNode returns id if the hardware has that NUMA node.
func listedNode(h *structs.Hardware, id structs.NUMAID) structs.NUMAID {
	if h.NUMAPosition(id) < 0 {
		return structs.NoNUMA
	}
	return id
}
