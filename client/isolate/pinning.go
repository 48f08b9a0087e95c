package isolate

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/structs"
)

// pin gives a new group its CPUs and NUMA nodes, and adjusts the others to it.
func (g *Group) pin() error {
	if g.tree.Enforces(CPUSet) {
		if err := g.bindMemory(); err != nil {
			return err
		}
	}
	if !g.limits.CPUs.IsZero() {
		if err := g.setCPUs(g.limits.CPUs); err != nil {
			return err
		}
	}
	return g.tree.Repin()
}

// Repin puts every share on the pool as it is now.
func (t *Tree) Repin() error {
	pool := t.offered
	for g := range t.groups {
		if !g.limits.CPUs.IsZero() {
			pool = pool.Minus(g.limits.CPUs)
		}
	}
	var errs []error
	for g := range t.groups {
		switch {
		case !g.limits.CPUs.IsZero():
		case !pool.IsZero():
			errs = append(errs, g.setCPUs(pool))
		case g.cpus.IsZero():
			// Placement leaves the pool a CPU, unless the offer has shrunk. An empty
			// cpuset would mean the whole machine, so live shares stay where they are.
			errs = append(errs, g.setCPUs(t.offered))
		}
	}
	return errors.Join(errs...)
}

func (g *Group) setCPUs(cpus structs.CPUSet) error {
	switch {
	case cpus == g.cpus:
	case g.tree.Enforces(CPUSet):
		if err := write(g.folder(CPUSet), "cpuset.cpus", cpus); err != nil {
			return err
		}
	case g.session != 0:
		for _, pid := range g.Members() {
			for _, thread := range numberedEntries(procFolder(pid) + "/task") {
				_ = setAffinity(thread, cpus) // it may be gone
			}
		}
	}
	g.cpus = cpus
	return nil
}

func setAffinity(thread int, cpus structs.CPUSet) error {
	mask := unix.NewCPUSet(structs.MaxCPUs)
	for cpu := range cpus.All() {
		mask.Set(cpu)
	}
	return unix.SchedSetaffinityDynamic(thread, mask)
}

// bindMemory binds a new group to its NUMA nodes, or to more.
//
// A cgroup has one limit for all its nodes, so a run that spans several may take
// more of one than it was charged, and a neighbour bound to just that one would
// be killed on a machine with room. Runs whose nodes overlap therefore share the
// union, in which the charges do add up. Pages still come from the nearest node
// that has any. No live run is ever narrowed.
func (g *Group) bindMemory() error {
	// The live runs' sets are equal or disjoint, so one pass finds the union.
	for other := range g.tree.groups {
		if other.mems.Common(g.mems) > 0 {
			g.mems = g.mems.Union(other.mems)
		}
	}
	for other := range g.tree.groups {
		if other == g || other.mems != g.mems && g.mems.Covers(other.mems) {
			if err := write(other.folder(CPUSet), "cpuset.mems", g.mems); err != nil {
				return err
			}
			other.mems = g.mems
		}
	}
	return nil
}
