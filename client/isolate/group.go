package isolate

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/muster/muster/structs"
)

// NodeSet is a set of NUMA nodes, which the kernel writes as it does CPUs.
type NodeSet = structs.CPUSet

// Limits are what one run may use.
type Limits struct {
	// CPUs are the run's alone. With none it has a Share of the pool: those of
	// Offered that no live run holds.
	CPUs    structs.CPUSet
	Share   structs.MilliCPU
	Offered structs.CPUSet

	Memory structs.Bytes
	Mems   NodeSet // where the memory comes from
	Denied []Device
}

// Group confines one run.
type Group struct {
	processes
	tree   *Tree
	limits Limits

	folders []string // its own, one in each hierarchy that it needs
	cpus    structs.CPUSet
	mems    NodeSet

	ooms       *oomCounter
	outerOOMs  uint64 // the tree's count when the group was made
	usage      structs.Usage
	reapedTime structs.Duration
}

// NewGroup makes a group, and first moves other runs out of its way. On v1,
// alarm is called, from another goroutine, when [Group.OOM] is worth asking.
func (t *Tree) NewGroup(name string, limits Limits, alarm func()) (*Group, error) {
	g := &Group{processes: t.processes(name, &t.census), tree: t, limits: limits}
	if g.mems = limits.Mems.Intersect(t.mems); g.mems.IsZero() {
		g.mems = t.mems
	}
	t.offered = limits.Offered
	t.groups[g] = struct{}{}
	for _, step := range []func() error{g.makeFolders, g.pin, g.limitPIDs, g.denyDevices, func() error { return g.limitMemory(alarm) }} {
		if err := step(); err != nil {
			return nil, errors.Join(err, g.Remove())
		}
	}
	return g, nil
}

// makeFolders leaves out the v1 hierarchies in which the run has nothing to set,
// since each costs a tenth of a start.
func (g *Group) makeFolders() error {
	needed := map[string]bool{}
	for c, parent := range g.tree.Parents {
		idle := c == Devices && len(g.limits.Denied) == 0 || c == CPU && g.limits.Share == 0
		needed[parent] = needed[parent] || !idle
	}
	for parent := range needed {
		if folder := filepath.Join(parent, g.name); needed[parent] {
			if err := os.Mkdir(folder, 0o755); err != nil {
				return err
			}
			g.folders = append(g.folders, folder)
		}
	}
	return nil
}

// Weigh sets a share's weight against the others on the pool, where a whole CPU
// has the kernel's default. There is no cap: CPU time that is idle is free. Call it
// after [Group.Start], which would wait long for a small share of a busy pool.
func (g *Group) Weigh() error {
	share := int64(g.limits.Share)
	switch {
	case share == 0 || !g.tree.Enforces(CPU):
		return nil
	case g.tree.onV2(CPU):
		return write(g.folder(CPU), "cpu.weight", min(max(share*100/1000, 1), 10_000))
	}
	return write(g.folder(CPU), "cpu.shares", min(max(share*1024/1000, 2), 262_144))
}

// pidsPerCPU counts threads too. It is far above what data loaders and JVMs
// start, and far below what a fork bomb needs to harm the node.
const pidsPerCPU = 4096

func (g *Group) limitPIDs() error {
	if !g.tree.Enforces(PIDs) {
		return nil
	}
	cpus := int64(g.limits.CPUs.Len()) + int64((g.limits.Share+structs.WholeCPU-1)/structs.WholeCPU)
	return write(g.folder(PIDs), "pids.max", min(cpus*pidsPerCPU, max(g.tree.maxPIDs/2, pidsPerCPU)))
}

// Remove removes a group that has no members. Its CPUs go back to the pool at
// the next [Tree.Repin].
func (g *Group) Remove() error {
	g.ooms.close()
	delete(g.tree.groups, g)
	var errs []error
	for _, folder := range g.folders {
		errs = append(errs, removeGroup(folder))
	}
	return errors.Join(errs...)
}
