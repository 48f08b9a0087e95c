package structs

import "slices"

// Ledger is what is still free on one node: its offer, less the grants of its
// live allocations. An offer can shrink below what is held, and the amounts then
// go negative.
//
// Hold and Release change a ledger in place, so call them only on one that
// nobody else can see yet: a new one, or a Clone.
type Ledger struct {
	Node *Node

	Pool   CPUSet     // the offered CPUs that nobody holds
	Shared MilliCPU   // how much of the pool is promised as shares
	Memory []Bytes    // free on each of Hardware.NUMA
	GPUs   []MilliGPU // free on each of Hardware.GPUs; one that is out offers nothing
	Ports  Ranges     // held

	Allocations int
	Exclusive   bool // one allocation has the whole node
}

// NewLedger returns the ledger of a node that runs nothing.
func NewLedger(node *Node) *Ledger {
	hardware := &node.Hardware
	l := &Ledger{
		Node:   node,
		Pool:   hardware.CPUs,
		Memory: make([]Bytes, len(hardware.NUMA)),
		GPUs:   make([]MilliGPU, len(hardware.GPUs)),
	}
	for i := range hardware.NUMA {
		l.Memory[i] = hardware.NUMA[i].Memory
	}
	for i := range hardware.GPUs {
		if node.GPUOpen(hardware.GPUs[i].ID) {
			l.GPUs[i] = WholeGPU
		}
	}
	return l
}

// Clone returns a copy that can be changed.
func (l *Ledger) Clone() *Ledger {
	clone := *l
	clone.Memory, clone.GPUs = slices.Clone(l.Memory), slices.Clone(l.GPUs)
	return &clone
}

// Equal reports whether two ledgers of one node agree.
func (l *Ledger) Equal(other *Ledger) bool {
	return l.Pool == other.Pool && l.Shared == other.Shared &&
		slices.Equal(l.Memory, other.Memory) && slices.Equal(l.GPUs, other.GPUs) && slices.Equal(l.Ports, other.Ports) &&
		l.Allocations == other.Allocations && l.Exclusive == other.Exclusive
}

// FreeCPU is the most that a request can take, whole or as a share. Whole CPUs
// that leave at least the shares' worth behind never starve the pool.
func (l *Ledger) FreeCPU() MilliCPU { return MilliCPU(l.Pool.Len())*WholeCPU - l.Shared }

// FreeMemory is the sum over the NUMA nodes that have any.
func (l *Ledger) FreeMemory() Bytes {
	var total Bytes
	for _, free := range l.Memory {
		total += max(free, 0)
	}
	return total
}

// FreeGPUs counts the GPUs that are wholly free, and finds the largest share
// that is free on one that is partly held.
func (l *Ledger) FreeGPUs() (whole int, largestPart MilliGPU) {
	for _, free := range l.GPUs {
		if free == WholeGPU {
			whole++
		} else {
			largestPart = max(largestPart, free)
		}
	}
	return whole, largestPart
}

// Admits reports whether all of g is free. It trusts nothing about g.
func (l *Ledger) Admits(g *Grant) bool {
	if l.Exclusive || g.Exclusive && l.Allocations > 0 {
		return false
	}
	return g.Share >= 0 && g.CPUAmount() > 0 && g.CPUAmount() <= l.FreeCPU() && l.Pool.Covers(g.CPUs) &&
		l.admitsMemory(g.Memory) && l.admitsGPUs(g.GPUs) && l.admitsPorts(g.Ports)
}

func (l *Ledger) admitsMemory(parts []NUMAMemory) bool {
	previous := -1
	for _, part := range parts {
		at := l.Node.Hardware.NUMAPosition(part.NUMA)
		if at <= previous || part.Bytes < 0 || part.Bytes > max(l.Memory[at], 0) {
			return false
		}
		previous = at
	}
	return true
}

func (l *Ledger) admitsGPUs(shares []GPUShare) bool {
	var seen uint64 // wide enough for MaxGPUs
	for _, gpu := range shares {
		at := l.Node.Hardware.GPUPosition(gpu.ID)
		if at < 0 || seen&(1<<at) != 0 || gpu.Share <= 0 || gpu.Share > l.GPUs[at] {
			return false
		}
		seen |= 1 << at
	}
	return true
}

func (l *Ledger) admitsPorts(ports []int) bool {
	for i, port := range ports {
		if port < 1 || port > MaxPort || l.Ports.Contains(port) || slices.Contains(ports[:i], port) {
			return false
		}
	}
	return true
}

// Hold takes g out of what is free. Any part of g that the node no longer offers
// is passed over.
func (l *Ledger) Hold(g *Grant) {
	l.Pool = l.Pool.Minus(g.CPUs)
	for _, port := range g.Ports {
		l.Ports = l.Ports.With(port)
	}
	l.Exclusive = l.Exclusive || g.Exclusive
	l.count(g, 1)
}

// Release undoes Hold.
func (l *Ledger) Release(g *Grant) {
	l.Pool = l.Pool.Union(g.CPUs.Intersect(l.Node.Hardware.CPUs))
	for _, port := range g.Ports {
		l.Ports = l.Ports.Without(port)
	}
	l.Exclusive = l.Exclusive && !g.Exclusive
	l.count(g, -1)
}

func (l *Ledger) count(g *Grant, sign int) {
	l.Allocations += sign
	l.Shared += MilliCPU(sign) * g.Share
	for _, part := range g.Memory {
		if at := l.Node.Hardware.NUMAPosition(part.NUMA); at >= 0 {
			l.Memory[at] -= Bytes(sign) * part.Bytes
		}
	}
	for _, gpu := range g.GPUs {
		if at := l.Node.Hardware.GPUPosition(gpu.ID); at >= 0 {
			l.GPUs[at] -= MilliGPU(sign) * gpu.Share
		}
	}
}
