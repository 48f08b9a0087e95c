package structs

import (
	"errors"
	"fmt"
	"slices"
)

// Hardware is what a machine has, or the part of that which its node offers.
type Hardware struct {
	// CPUs is every logical CPU. Each is in exactly one core and one NUMA node.
	CPUs  CPUSet
	Cores []Core     // ordered by their first CPU
	NUMA  []NUMANode // ordered by id; at least one
	GPUs  []GPU
	RDMA  []RDMAAdapter
}

// NUMAID is the kernel's number for a NUMA node. Ids may have gaps, so they are
// keys and never indexes.
type NUMAID int

// NoNUMA is the locality of a device that is equally near every NUMA node, or
// whose place is unknown.
const NoNUMA NUMAID = -1

// Core is one physical core. Its CPUs are SMT siblings.
type Core struct {
	Socket int
	NUMA   NUMAID
	CPUs   CPUSet
}

// NUMANode is a set of CPUs and the memory that is local to them. Either may be
// empty.
type NUMANode struct {
	ID     NUMAID
	CPUs   CPUSet
	Memory Bytes
	// Distances to each of Hardware.NUMA in order, where 10 is local. Empty if
	// unknown.
	Distances []int
}

// RDMAAdapter is an InfiniBand or RoCE adapter.
type RDMAAdapter struct {
	Name string // "mlx5_0"
	PCI  string
	NUMA NUMAID
}

// Limits on one node, which bound the work of placing a task within it.
const (
	MaxNUMANodes = 64
	MaxGPUs      = 64
)

// Memory is the sum over all NUMA nodes.
func (h *Hardware) Memory() Bytes {
	var total Bytes
	for i := range h.NUMA {
		total += h.NUMA[i].Memory
	}
	return total
}

// NUMAPosition finds a NUMA node in h.NUMA, or returns -1.
func (h *Hardware) NUMAPosition(id NUMAID) int {
	for i := range h.NUMA {
		if h.NUMA[i].ID == id {
			return i
		}
	}
	return -1
}

// GPUPosition finds a GPU in h.GPUs, or returns -1.
func (h *Hardware) GPUPosition(id GPUID) int {
	for i := range h.GPUs {
		if h.GPUs[i].ID == id {
			return i
		}
	}
	return -1
}

// Validate checks what placement relies on, so that no node's description of
// itself can crash a server.
func (h *Hardware) Validate() error {
	switch {
	case h.CPUs.IsZero():
		return errors.New("it has no CPUs")
	case len(h.NUMA) > MaxNUMANodes:
		return fmt.Errorf("it has %d NUMA nodes, and the limit is %d", len(h.NUMA), MaxNUMANodes)
	case len(h.GPUs) > MaxGPUs:
		return fmt.Errorf("it has %d GPUs, and the limit is %d", len(h.GPUs), MaxGPUs)
	}
	return errors.Join(h.validateCPUs(), h.validateNUMA(), h.validateGPUs())
}

func (h *Hardware) validateCPUs() error {
	left := h.CPUs
	for _, core := range h.Cores {
		numa := h.NUMAPosition(core.NUMA)
		if core.CPUs.IsZero() || !left.Covers(core.CPUs) || numa < 0 || !h.NUMA[numa].CPUs.Covers(core.CPUs) {
			return fmt.Errorf("the core of CPUs %q overlaps another, or is outside its NUMA node", core.CPUs)
		}
		left = left.Minus(core.CPUs)
	}
	if !left.IsZero() {
		return fmt.Errorf("CPUs %v are in no core", left)
	}
	return nil
}

func (h *Hardware) validateNUMA() error {
	left := h.CPUs
	for i, node := range h.NUMA {
		switch {
		case node.ID < 0 || i > 0 && node.ID <= h.NUMA[i-1].ID:
			return fmt.Errorf("NUMA node %d is out of order", node.ID)
		case !left.Covers(node.CPUs):
			return fmt.Errorf("NUMA node %d has CPUs that are not its own", node.ID)
		case node.Memory < 0 || node.Memory > PiB:
			return fmt.Errorf("NUMA node %d has %v of memory", node.ID, node.Memory)
		case !slices.Contains([]int{0, len(h.NUMA)}, len(node.Distances)):
			return fmt.Errorf("NUMA node %d has %d distances for %d nodes", node.ID, len(node.Distances), len(h.NUMA))
		}
		left = left.Minus(node.CPUs)
	}
	return nil
}

func (h *Hardware) validateGPUs() error {
	for i, gpu := range h.GPUs {
		switch {
		case gpu.ID == "" || h.GPUPosition(gpu.ID) != i:
			return fmt.Errorf("GPU %d has no id of its own", i)
		case gpu.Memory < 0 || gpu.Memory > PiB:
			return fmt.Errorf("GPU %s has %v of memory", gpu.ID, gpu.Memory)
		case gpu.NUMA != NoNUMA && h.NUMAPosition(gpu.NUMA) < 0:
			return fmt.Errorf("GPU %s is on NUMA node %d, which is not listed", gpu.ID, gpu.NUMA)
		case !slices.Contains([]int{0, len(h.GPUs)}, len(gpu.Links)):
			return fmt.Errorf("GPU %s has %d links for %d GPUs", gpu.ID, len(gpu.Links), len(h.GPUs))
		}
	}
	return nil
}
