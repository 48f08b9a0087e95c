package fit

import "github.com/muster/muster/structs"

// usualNUMA is how many NUMA nodes are worked on without allocating.
const usualNUMA = 4

// Pick chooses exact resources for a shape of which [Shape.Check] said Fits.
func (s *Shape) Pick(m Match, l *structs.Ledger) (structs.Grant, Locality) {
	r := s.survey(&m, l, make([]numaRoom, 0, usualNUMA))
	r.appraise()
	c := r.choose()

	grant := structs.Grant{Exclusive: s.Exclusive}
	if len(s.Ports) > 0 {
		grant.Ports = s.pickPorts(l)
	}
	if c.gpus != 0 {
		grant.GPUs = make([]structs.GPUShare, 0, c.gpus.len())
		for i := range c.gpus.all() {
			grant.GPUs = append(grant.GPUs, structs.GPUShare{ID: r.hardware.GPUs[i].ID, Share: s.gpuShare()})
		}
	}
	parts := r.divide(&c, make([]part, 0, usualNUMA))
	switch {
	case s.Exclusive:
		grant.CPUs = l.Pool
	case s.CPUs.Whole():
		grant.CPUs = r.pickCPUs(parts)
	default:
		grant.Share = s.CPUs
	}
	grant.Memory = make([]structs.NUMAMemory, 0, len(parts))
	for _, p := range parts {
		// A task may always use the memory beside its CPUs.
		if numa := &r.hardware.NUMA[p.numa]; p.portions[ofMemory].taken > 0 || p.portions[ofCPUs].taken > 0 && numa.Memory > 0 {
			grant.Memory = append(grant.Memory, structs.NUMAMemory{NUMA: numa.ID, Bytes: structs.Bytes(p.portions[ofMemory].taken)})
		}
	}
	return grant, c.nearness().shortOf(m.ideal)
}
