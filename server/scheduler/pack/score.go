package pack

import "github.com/muster/muster/structs"

// Cost is an amount of GPU that is expected to go unused.
type Cost int64

const (
	milliGPU Cost = 1 << 10
	// GPU is the cost of one whole GPU.
	GPU = milliGPU * Cost(structs.WholeGPU)
)

// Score prices the free state of nodes that have one model of GPU. It never changes. The nil
// score finds every place as good as any other.
type Score struct {
	appetites []appetite
	leftover  [steps + 1]Cost           // by what is free on one GPU
	broken    [structs.MaxGPUs + 1]Cost // by how many GPUs are wholly free
	scarcity  Cost                      // of each thousandth of a GPU that is taken
}

// Added is how much the cost of a node grows if it takes a request, and whether its totals
// hold that. It is below zero where the request makes use of what would have gone to waste.
func (s *Score) Added(ledger *structs.Ledger, ask structs.Amounts) (_ Cost, holds bool) {
	before, whole := structs.Amounts{CPUs: ledger.FreeCPU(), Memory: ledger.FreeMemory()}, 0
	fullest := structs.WholeGPU // of the GPUs with room: a fraction goes there
	for _, free := range ledger.GPUs {
		before.GPUs += max(free, 0)
		if free == structs.WholeGPU {
			whole++
		} else if free >= ask.GPUs {
			fullest = min(fullest, free)
		}
	}
	wholeLeft := whole
	if fullest == structs.WholeGPU {
		wholeLeft -= ask.GPUs.Devices()
	}
	if holds = wholeLeft >= 0 && before.CPUs >= ask.CPUs && before.Memory >= ask.Memory; !holds || s == nil {
		return 0, holds
	}
	cost := s.scarcity*Cost(ask.GPUs) + s.broken[wholeLeft] - s.broken[whole] + s.stranded(before.Plus(ask, -1)) - s.stranded(before)
	if ask.GPUs < structs.WholeGPU {
		cost += s.leftover[(fullest-ask.GPUs)/step] - s.leftover[fullest/step]
	}
	return cost, true
}

// stranded is the GPU that would be left if requests of one appetite took all the CPU or
// memory, as a mean over the appetites.
func (s *Score) stranded(free structs.Amounts) Cost {
	gpus, cpu, mebibytes := int64(free.GPUs)<<rateBits, int64(free.CPUs), min(int64(free.Memory/structs.MiB), maxRate)
	var sum int64
	for _, a := range s.appetites {
		sum += a.weight * max(gpus-min(cpu*a.perCPU, mebibytes*a.perMebibyte), 0)
	}
	return Cost(sum >> rateBits)
}

// appetite is how much GPU some requests use for each unit of CPU and of memory.
type appetite struct {
	perCPU, perMebibyte int64 // with rateBits after the point
	weight              int64 // the cost of each thousandth of a GPU that they cannot use
}

const (
	rateBits = 20
	maxRate  = 1 << 31 // its square fits in 64 bits
)
