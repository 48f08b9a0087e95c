package fit

import (
	"slices"

	"github.com/muster/muster/structs"
)

// pickCPUs takes each part's CPUs: whole cores while they fit, then what is left
// of cores that others have split, and only then part of a free core.
func (r *room) pickCPUs(parts []part) structs.CPUSet {
	cpus := make([]int, 0, 128)
	for _, p := range parts {
		numa, goal := r.hardware.NUMA[p.numa].ID, len(cpus)+int(p.cpus.taken)
		for pass := wholeCores; len(cpus) < goal && pass <= freeCores; pass++ {
			cpus = r.takeCores(cpus, numa, goal, pass)
		}
	}
	return structs.NewCPUSet(cpus...)
}

type corePass uint8

const (
	wholeCores corePass = iota
	splitCores
	freeCores
)

// takeCores appends CPUs of one NUMA node until there are goal of them, or no more
// cores of the kind that pass wants.
func (r *room) takeCores(cpus []int, numa structs.NUMAID, goal int, pass corePass) []int {
	pool := r.ledger.Pool
	for i := 0; i < len(r.hardware.Cores) && len(cpus) < goal; i++ {
		core := &r.hardware.Cores[i]
		if core.NUMA != numa || pool.Covers(core.CPUs) == (pass == splitCores) {
			continue
		}
		if pass == wholeCores && core.CPUs.Len() > goal-len(cpus) {
			continue
		}
		for cpu := range core.CPUs.All() {
			if len(cpus) < goal && pool.Contains(cpu) && (pass != freeCores || !slices.Contains(cpus, cpu)) {
				cpus = append(cpus, cpu)
			}
		}
	}
	return cpus
}
