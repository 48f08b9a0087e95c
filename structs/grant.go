package structs

import "slices"

// MaxPort is the highest TCP port.
const MaxPort = 65535

// Grant is the exact resources of one node that one allocation holds. The server
// chooses them, and the client enforces them.
type Grant struct {
	// CPUs are exclusive. A task that asked for a fraction has Share instead, and
	// runs on the pool: the CPUs that nobody holds.
	CPUs   CPUSet
	Share  MilliCPU
	Memory []NUMAMemory // ordered by id; the NUMA nodes that the task is bound to
	GPUs   []GPUShare
	Ports  []int // in the order of the task's PortNames
	// Exclusive keeps every other allocation off the node.
	Exclusive bool
}

// NUMAMemory is memory charged to one NUMA node.
type NUMAMemory struct {
	NUMA  NUMAID
	Bytes Bytes
}

// GPUShare is all or part of one GPU.
type GPUShare struct {
	ID    GPUID    `json:"id"`
	Share MilliGPU `json:"share"`
}

// CPUAmount is the CPU that g holds, of either kind.
func (g *Grant) CPUAmount() MilliCPU { return MilliCPU(g.CPUs.Len())*WholeCPU + g.Share }

// TotalMemory is the task's memory limit.
func (g *Grant) TotalMemory() Bytes {
	var total Bytes
	for _, part := range g.Memory {
		total += part.Bytes
	}
	return total
}

// NUMA lists the NUMA nodes that the task's memory is charged to.
func (g *Grant) NUMA() []NUMAID {
	ids := make([]NUMAID, len(g.Memory))
	for i, part := range g.Memory {
		ids[i] = part.NUMA
	}
	return ids
}

// HasGPU reports whether g holds any of a GPU.
func (g *Grant) HasGPU(id GPUID) bool {
	return slices.ContainsFunc(g.GPUs, func(s GPUShare) bool { return s.ID == id })
}
