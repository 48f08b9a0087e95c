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

// gpuMix divides GPUs that differ into those that belong together.
type gpuMix struct{ vendors, models []mask }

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

// enough reports whether gpus has count from one vendor.
func (m *Match) enough(gpus mask, count int) bool {
	if m.mix == nil {
		return gpus.len() >= count
	}
	for _, vendor := range m.mix.vendors {
		if (gpus & vendor).len() >= count {
			return true
		}
	}
	return false
}

func findMix(gpus []structs.GPU, among mask) *gpuMix {
	sameVendor := func(a, b *structs.GPU) bool { return a.Vendor == b.Vendor }
	sameModel := func(a, b *structs.GPU) bool { return a.Vendor == b.Vendor && a.Model == b.Model }
	if likeFirst(gpus, among, sameModel) == among {
		return nil
	}
	return &gpuMix{vendors: partition(gpus, among, sameVendor), models: partition(gpus, among, sameModel)}
}

func partition(gpus []structs.GPU, rest mask, alike func(a, b *structs.GPU) bool) []mask {
	var groups []mask
	for rest != 0 {
		group := likeFirst(gpus, rest, alike)
		groups, rest = append(groups, group), rest&^group
	}
	return groups
}

func likeFirst(gpus []structs.GPU, among mask, alike func(a, b *structs.GPU) bool) mask {
	var group mask
	for i := range among.all() {
		if alike(&gpus[among.first()], &gpus[i]) {
			group |= bit(i)
		}
	}
	return group
}

// findTwins marks each GPU that has the NUMA node and the links of the one before
// it. Where links are uniform or unknown, that leaves a search little to try.
func findTwins(gpus []structs.GPU) mask {
	var twins mask
	for i := 1; i < len(gpus); i++ {
		twin := gpus[i].NUMA == gpus[i-1].NUMA
		for other := 0; twin && other < len(gpus); other++ {
			twin = other == i || other == i-1 || link(gpus, i, other) == link(gpus, i-1, other)
		}
		if twin {
			twins |= bit(i)
		}
	}
	return twins
}
