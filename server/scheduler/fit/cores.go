package fit

import "github.com/muster/muster/structs"

// pickCPUs chooses each part's CPUs.
func (r *room) pickCPUs(parts []part) structs.CPUSet {
	cpus := make([]int, 0, 128)
	for _, p := range parts {
		cpus = r.appendCPUs(cpus, r.hardware.NUMA[p.numa].ID, int(p.portions[ofCPUs].taken))
	}
	return structs.NewCPUSet(cpus...)
}

// appendCPUs takes count CPUs of one NUMA node: whole cores while they fit, then
// what is left of cores that others have split, and only then part of a free core.
func (r *room) appendCPUs(cpus []int, numa structs.NUMAID, count int) []int {
	pool, cores, goal := r.ledger.Pool, r.hardware.Cores, len(cpus)+count
	take := func(core structs.CPUSet) {
		for cpu := range core.All() {
			if len(cpus) < goal && pool.Contains(cpu) {
				cpus = append(cpus, cpu)
			}
		}
	}
	var tooLarge structs.CPUSet // the first free core that is more than is still wanted
	for i := 0; i < len(cores) && len(cpus) < goal && tooLarge.IsZero(); i++ {
		switch core := &cores[i]; {
		case core.NUMA != numa || !pool.Covers(core.CPUs):
		case core.CPUs.Len() <= goal-len(cpus):
			take(core.CPUs)
		default:
			tooLarge = core.CPUs
		}
	}
	for i := 0; i < len(cores) && len(cpus) < goal; i++ {
		if core := &cores[i]; core.NUMA == numa && !pool.Covers(core.CPUs) {
			take(core.CPUs)
		}
	}
	take(tooLarge)
	return cpus
}
