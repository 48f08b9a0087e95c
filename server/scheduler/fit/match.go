package fit

import "github.com/muster/muster/structs"

// Match is what a shape makes of a node, whatever runs there. It names GPUs by
// position, so one Match serves all nodes that differ only in their GPUs' ids,
// drains and faults (but see [Shape.NodeSpecific]).
type Match struct {
	// Refusal is Fits if the node could hold the shape when empty.
	Refusal Refusal

	maxNUMA int      // the most NUMA nodes that a grant may span
	ideal   nearness // of the grant that it would get on the empty node
	gpus    mask     // the acceptable ones
	twins   mask     // those that can stand in for the GPU before them
	mix     *gpuMix  // nil if any of gpus can work together
}

// Match does the part of placement that depends on the node and not on its load.
func (s *Shape) Match(node *structs.Node) Match {
	if node.Owner != "" && node.Owner != s.Account {
		return Match{Refusal: OtherAccount}
	}
	candidates, met := s.required(node)
	if !met {
		return Match{Refusal: RequireUnmet}
	}
	hardware := &node.Hardware
	m := Match{maxNUMA: structs.MaxNUMANodes}
	if s.GPUs > 0 {
		m.gpus = s.acceptable(hardware.GPUs, candidates)
	}
	if s.GPUs >= structs.WholeGPU {
		m.twins = findTwins(hardware.GPUs)
	}
	if s.GPUs > structs.WholeGPU {
		m.mix = findMix(hardware.GPUs, m.gpus)
	}
	switch {
	case len(hardware.GPUs) < s.GPUs.Devices():
		m.Refusal = TooFewGPUs
	case !m.enough(m.gpus, s.GPUs.Devices()):
		m.Refusal = WrongGPUs
	case structs.MilliCPU(hardware.CPUs.Len())*structs.WholeCPU < s.CPUs:
		m.Refusal = TooFewCPUs
	case hardware.Memory() < s.Memory:
		m.Refusal = TooLittleMemory
	case s.GPUs <= structs.WholeGPU && s.oneNUMASuffices(hardware, m.gpus):
		// This is what tryEmpty would find, for nearly every task and at little cost.
		m.ideal.nodes = 1
		if s.NUMA == structs.NUMARequire {
			m.maxNUMA = 1
		}
	default:
		s.tryEmpty(&m, node)
	}
	return m
}

func (s *Shape) acceptable(gpus []structs.GPU, candidates mask) mask {
	for i := range candidates.all() {
		gpu := &gpus[i]
		// A process that is given a MIG instance can use no other device.
		useless := gpu.Parent != "" && s.GPUs > structs.WholeGPU
		if useless || s.gpuShare().Of(gpu.Memory) < s.GPUMemory || !s.GPUModels.Match(gpu.Model) {
			candidates &^= bit(i)
		}
	}
	return candidates
}

// oneNUMASuffices reports whether an empty NUMA node can hold a shape that wants at
// most one GPU, of gpus.
func (s *Shape) oneNUMASuffices(hardware *structs.Hardware, gpus mask) bool {
	n := s.localNeed()
	for i := range hardware.NUMA {
		numa := &hardware.NUMA[i]
		if numa.Memory < n.memory || n.cpus > 0 && numa.CPUs.Len() < n.cpus {
			continue
		}
		if s.GPUs == 0 {
			return true
		}
		for gpu := range gpus.all() {
			if at := hardware.GPUs[gpu].NUMA; at == numa.ID || at == structs.NoNUMA {
				return true
			}
		}
	}
	return false
}

// tryEmpty records in m how well the shape does with the node to itself, which is
// the standard for numa = require and for [Locality].
func (s *Shape) tryEmpty(m *Match, node *structs.Node) {
	hardware := &node.Hardware
	memory, gpus := make([]structs.Bytes, 0, usualNUMA), make([]structs.MilliGPU, 0, exactGPUs)
	for i := range hardware.NUMA {
		memory = append(memory, hardware.NUMA[i].Memory)
	}
	for range hardware.GPUs {
		gpus = append(gpus, structs.WholeGPU) // drained or not
	}
	r := s.survey(m, &structs.Ledger{Node: node, Pool: hardware.CPUs, Memory: memory, GPUs: gpus}, make([]numaRoom, 0, usualNUMA))
	if s.NUMA != structs.NUMAIgnore {
		tightest, _ := r.tightest()
		m.ideal = tightest.nearness()
		if s.NUMA == structs.NUMARequire {
			m.maxNUMA = tightest.nodes.len()
		}
	}
	if s.GPUs > structs.WholeGPU {
		m.ideal = r.choose().nearness()
	}
}

// freeGPUs returns the acceptable GPUs that have a share free.
func (m *Match) freeGPUs(l *structs.Ledger, share structs.MilliGPU) mask {
	var free mask
	for i := range m.gpus.all() {
		if l.GPUs[i] >= share {
			free |= bit(i)
		}
	}
	return free
}
