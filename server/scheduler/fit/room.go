package fit

import "github.com/muster/muster/structs"

// room is a ledger laid out by NUMA node, for placing one shape.
type room struct {
	shape    *Shape
	match    *Match
	ledger   *structs.Ledger
	hardware *structs.Hardware
	numa     []numaRoom // for each of Hardware.NUMA

	need     need // GPUs apart
	freeGPUs mask // those that could serve the shape
	anywhere mask // the GPUs that are local to every NUMA node
	useful   mask // the NUMA nodes that have anything for the shape
	threads  int  // CPUs to a core

	// What a task on one of the free GPUs is likely to want beside it.
	cpuPerGPU    structs.MilliCPU
	memoryPerGPU structs.Bytes
}

// space is what is free on one NUMA node, or on several together.
type space struct {
	cpus   int
	memory structs.Bytes
	gpus   mask // all that are attached, free or not
}

func (s space) plus(other space) space {
	return space{s.cpus + other.cpus, s.memory + other.memory, s.gpus | other.gpus}
}

// numaRoom is one NUMA node's space, and what state it is in.
type numaRoom struct {
	space
	inCores  int              // how many of cpus are in wholly free cores
	gpuShare structs.MilliGPU // free on all its GPUs
}

// need is what a set of NUMA nodes must have.
type need struct {
	cpus   int
	memory structs.Bytes
	gpus   int
	from   mask // the GPUs that count
}

// less returns what is still needed beyond s.
func (n need) less(s space) need {
	return need{max(0, n.cpus-s.cpus), max(0, n.memory-s.memory), max(0, n.gpus-(s.gpus&n.from).len()), n.from}
}

func (n need) metBy(s space) bool {
	return s.cpus >= n.cpus && s.memory >= n.memory && (s.gpus&n.from).len() >= n.gpus
}

// survey lays out a ledger. It appends the NUMA nodes to buffer, so that a caller
// can keep them off the heap.
func (s *Shape) survey(m *Match, l *structs.Ledger, buffer []numaRoom) room {
	hardware := &l.Node.Hardware
	r := room{shape: s, match: m, ledger: l, hardware: hardware, need: s.localNeed(), freeGPUs: m.freeGPUs(l, s.gpuShare()), threads: 1}
	for i, memory := range l.Memory {
		buffer = append(buffer, numaRoom{})
		free := &buffer[i]
		free.memory = max(memory, 0)
		if r.need.cpus > 0 {
			free.cpus = l.Pool.Common(hardware.NUMA[i].CPUs)
		}
		if free.cpus > 0 || free.memory > 0 {
			r.useful |= bit(i)
		}
	}
	for i, share := range l.GPUs {
		at := hardware.NUMAPosition(hardware.GPUs[i].NUMA)
		if at < 0 {
			r.anywhere |= bit(i)
			continue
		}
		buffer[at].gpus |= bit(i)
		buffer[at].gpuShare += max(share, 0)
		if r.freeGPUs.has(i) {
			r.useful |= bit(at)
		}
	}
	r.numa = buffer
	return r
}

// appraise adds the facts that tell good NUMA nodes from bad, but never decide
// whether any will do.
func (r *room) appraise() {
	if len(r.numa) == 1 {
		return
	}
	hardware, cpus := r.hardware, r.hardware.CPUs.Len()
	if gpus := len(hardware.GPUs); gpus > 0 {
		// Three quarters of an even share, as a task gets by default.
		r.cpuPerGPU = structs.MilliCPU(cpus) * structs.WholeCPU * 3 / structs.MilliCPU(4*gpus)
		r.memoryPerGPU = hardware.Memory() * 3 / structs.Bytes(4*gpus)
	}
	if cores := len(hardware.Cores); r.need.cpus > 0 && cores < cpus {
		r.threads = (cpus + cores - 1) / cores
		for i := range r.numa {
			r.numa[i].inCores = r.inFreeCores(&hardware.NUMA[i], r.numa[i].cpus)
		}
	}
}

// inFreeCores counts those of a NUMA node's free CPUs that have no busy sibling. It
// takes all cores to be equally wide.
func (r *room) inFreeCores(numa *structs.NUMANode, free int) int {
	if free == 0 || free == numa.CPUs.Len() {
		return free
	}
	pool, cores, count := r.ledger.Pool, r.hardware.Cores, 0
	for i := 0; i < len(cores) && count < free; i++ {
		if cores[i].NUMA == numa.ID && pool.Covers(cores[i].CPUs) {
			count += r.threads
		}
	}
	return min(count, free)
}

// sum is what a task on these NUMA nodes has within reach.
func (r *room) sum(nodes mask) space {
	total := space{gpus: r.anywhere}
	for i := range nodes.all() {
		total = total.plus(r.numa[i].space)
	}
	return total
}

// home returns the NUMA nodes that gpus are attached to.
func (r *room) home(gpus mask) mask {
	var nodes mask
	for i := range r.numa {
		if r.numa[i].gpus&gpus != 0 {
			nodes |= bit(i)
		}
	}
	return nodes
}

// distance is between two NUMA nodes, there and back. An unknown one is zero.
func (r *room) distance(a, b int) int {
	there, back := r.hardware.NUMA[a].Distances, r.hardware.NUMA[b].Distances
	if len(there) == 0 || len(back) == 0 {
		return 0
	}
	return there[b] + back[a]
}
