// Package nodeenv finds out what a machine has: CPUs, NUMA nodes, memory, GPUs
// and RDMA adapters. It also watches the GPUs' health and use.
//
// It reads sysfs and procfs itself. Vendors' libraries are loaded only in child
// processes, so a driver that crashes or hangs cannot take the caller with it.
package nodeenv

import (
	"context"
	"fmt"
	"os"

	"github.com/muster/muster/structs"
)

// Options say where to look, and for what.
type Options struct {
	// Sysroot is a folder with a dump of another machine's sys and proc, to read
	// in place of this machine.
	Sysroot string
	// OpenCLCPU counts OpenCL's CPU devices as GPUs.
	OpenCLCPU bool
}

// Machine is what [Discover] found.
type Machine struct {
	// Hardware is all that is online, less the GPUs that cannot be used.
	Hardware structs.Hardware
	// UsableCPUs and UsableMemory are what this process's affinity and cgroups
	// leave of it.
	UsableCPUs   structs.CPUSet
	UsableMemory structs.Bytes

	// Access says how a task reaches each of Hardware.GPUs.
	Access map[structs.GPUID]Access
	// GPUFiles is every device file that leads to a GPU, offered or not.
	GPUFiles []DeviceFile

	Problems []Problem

	root    tree
	drivers drivers
	// taskMemory is how much of each NUMA node's memory tasks can have.
	taskMemory map[structs.NUMAID]structs.Bytes
	devices    []device // in the order of Hardware.GPUs
}

// Problem is something that costs the machine a part of its hardware.
type Problem struct {
	What string
	Fix  string // may be empty
	// Serious is false for what may well be intended, such as a CPU that is
	// offline.
	Serious bool
}

func (p Problem) String() string {
	if p.Fix == "" {
		return p.What
	}
	return p.What + ": " + p.Fix
}

// Discover reads a machine. It fails only if there is no machine to read: what
// goes wrong with a part of it is among the Problems.
func Discover(ctx context.Context, options Options) (*Machine, error) {
	if options.Sysroot == "" {
		return discover(ctx, "", liveDrivers, options.OpenCLCPU)
	}
	entries, err := os.ReadDir(options.Sysroot)
	if err != nil {
		return nil, fmt.Errorf("read the dump: %w", err)
	}
	root := tree(options.Sysroot)
	if len(entries) == 1 && !root.has("sys") && root.kfdTopology() == "" { // an archive's top folder
		root = root.sub(entries[0].Name())
	}
	return discover(ctx, root, fileDrivers, false)
}

func discover(ctx context.Context, root tree, using drivers, openCLCPU bool) (*Machine, error) {
	m := &Machine{root: root, drivers: using}
	m.readTopology()
	m.readLimits()
	m.findGPUs(ctx, openCLCPU)
	m.readRDMA()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case m.Hardware.CPUs.IsZero() && len(m.Hardware.GPUs) == 0:
		return nil, fmt.Errorf("%s lists no CPUs: Muster needs Linux's sysfs, or a folder that holds a dump's sys and proc", root.path(cpuFolder))
	}
	return m, nil
}

func (m *Machine) note(fix, format string, args ...any) {
	m.Problems = append(m.Problems, Problem{What: fmt.Sprintf(format, args...), Fix: fix})
}

// serious describes a problem that nobody would intend.
func serious(fix, format string, args ...any) Problem {
	return Problem{What: fmt.Sprintf(format, args...), Fix: fix, Serious: true}
}
