package fit

import "github.com/muster/muster/structs"

// Check says whether the shape fits in what l has free: Fits exactly when
// [Shape.Pick] can succeed. It allocates nothing, and does not ask whether the
// node is open.
func (s *Shape) Check(m Match, l *structs.Ledger) Refusal {
	switch {
	case m.Refusal != Fits:
		return m.Refusal
	case l.Exclusive:
		return HeldExclusively
	case s.Exclusive && l.Allocations > 0:
		return NotEmpty
	case s.GPUs > 0 && !m.enough(m.freeGPUs(l, s.gpuShare()), s.GPUs.Devices()):
		return NoFreeGPUs
	case l.FreeCPU() < s.CPUs:
		return NoFreeCPUs
	case l.FreeMemory() < s.Memory:
		return NoFreeMemory
	case len(s.Ports) > 0 && !s.portsFree(l):
		return NoFreePorts
	case m.maxNUMA < len(l.Memory) && !s.fitsLocally(&m, l):
		return SplitAcrossNUMA
	}
	return Fits
}

func (s *Shape) fitsLocally(m *Match, l *structs.Ledger) bool {
	r := s.survey(m, l, make([]numaRoom, 0, structs.MaxNUMANodes))
	_, found := r.tightest()
	return found
}
