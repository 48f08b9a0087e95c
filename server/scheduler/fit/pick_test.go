package fit_test

import (
	"testing"

	"github.com/muster/muster/server/scheduler/fit"
	"github.com/muster/muster/structs"
)

// small has CPUs 0-3,8-11 on NUMA node 0. The sibling of CPU n is n+8.
var small = machine{numa: 2, cores: 4, threads: 2, memory: 16 * gib}

func TestWholeCoresComeFirstAndOddCPUsShareOne(t *testing.T) {
	l := structs.NewLedger(small.node())
	expect(t, l, task{CPUs: 3 * cpu}, "cpus 0-1,8 numa0=1GiB")
	expect(t, l, task{CPUs: 2 * cpu}, "cpus 2,10 numa0=1GiB")
	expect(t, l, task{CPUs: 1 * cpu}, "cpus 9 numa0=1GiB")
}

func TestWholeCoresOutweighBestFit(t *testing.T) {
	l := structs.NewLedger(small.node())
	occupy(t, l, "0-3")
	expect(t, l, task{CPUs: 4 * cpu}, "cpus 4-5,12-13 numa1=1GiB")
	expect(t, l, task{CPUs: 4 * cpu}, "cpus 6-7,14-15 numa1=1GiB")
	expect(t, l, task{CPUs: 4 * cpu}, "cpus 8-11 numa0=1GiB")
}

func TestFullestNUMANodeIsUsedFirst(t *testing.T) {
	l := structs.NewLedger(small.node())
	occupy(t, l, "4,12")
	expect(t, l, task{CPUs: 2 * cpu}, "cpus 5,13 numa1=1GiB")
	expect(t, l, task{CPUs: 500}, "share 0.5 numa1=1GiB")
}

func TestTasksWithoutGPUsLeaveRoomBesideFreeOnes(t *testing.T) {
	m := small
	m.gpus = 1
	l := structs.NewLedger(m.node())
	occupy(t, l, "0,8", 1)
	expect(t, l, task{CPUs: 2 * cpu}, "cpus 4,12 numa1=1GiB")
	l.Memory[0] = 12 * gib
	expect(t, l, task{CPUs: 500}, "share 0.5 numa1=1GiB")
}

func TestPolicies(t *testing.T) {
	for policy, want := range map[structs.NUMAPolicy]struct {
		outcome string
		local   bool
	}{
		structs.NUMAPrefer:  {"cpus 2-3,7,10-11,15 numa0=4GiB numa1=2GiB", false},
		structs.NUMARequire: {fit.SplitAcrossNUMA.String(), true},
		structs.NUMAIgnore:  {"cpus 2-3,7,10-11,15 numa0=4GiB numa1=2GiB", true},
	} {
		t.Run(policy.String(), func(t *testing.T) {
			l := structs.NewLedger(small.node())
			occupy(t, l, "0-1,8-9,4-6,12-14")
			if locality := expect(t, l, task{CPUs: 6 * cpu, Memory: 6 * gib, NUMA: policy}, want.outcome); (locality == 0) != want.local {
				t.Errorf("its locality is %d", locality)
			}
		})
	}
}

func TestRequireAllowsAsManyNUMANodesAsTheTaskNeeds(t *testing.T) {
	node := machine{numa: 4, cores: 2, threads: 1, memory: 4 * gib}.node()
	setDistances(node, func(a, b int) int { return 12 + 20*((b-a)%2) })
	l, spec := structs.NewLedger(node), task{CPUs: 4 * cpu, Memory: 2 * gib, NUMA: structs.NUMARequire}
	expect(t, l, spec, "cpus 0-1,4-5 numa0=1GiB numa2=1GiB")

	l = structs.NewLedger(node)
	occupy(t, l, "0,2,4")
	expect(t, l, spec, fit.SplitAcrossNUMA.String())
}

func TestIgnoreLeavesWholeNUMANodes(t *testing.T) {
	l := structs.NewLedger(machine{numa: 3, cores: 4, threads: 1, memory: 4 * gib}.node())
	expect(t, l, task{CPUs: 3 * cpu}, "cpus 0-2 numa0=1GiB")
	expect(t, l, task{CPUs: 3 * cpu}, "cpus 4-6 numa1=1GiB")
	expect(t, l, task{CPUs: 2 * cpu, NUMA: structs.NUMAIgnore}, "cpus 3,7 numa0=512MiB numa1=512MiB")
}

func TestNUMANodesWithoutCPUsOrMemory(t *testing.T) {
	node := machine{numa: 2, cores: 2, threads: 1, memory: 4 * gib}.node()
	hardware := &node.Hardware
	hardware.NUMA[1].Memory = 0
	hardware.NUMA = append(hardware.NUMA, structs.NUMANode{ID: 252, Memory: 2 * gib})
	l := structs.NewLedger(node)
	expect(t, l, task{CPUs: 2 * cpu}, "cpus 0-1 numa0=1GiB")
	expect(t, l, task{CPUs: 500}, "share 0.5 numa0=1GiB")
	expect(t, l, task{Memory: 3 * gib}, "cpus 2 numa0=2GiB numa252=1GiB")
}

func TestPoolKeepsCPUsForItsShares(t *testing.T) {
	l := structs.NewLedger(machine{numa: 1, cores: 4, threads: 1, memory: 8 * gib}.node())
	expect(t, l, task{CPUs: 1100}, "share 1.1 numa0=1GiB")
	expect(t, l, task{CPUs: 3 * cpu}, fit.NoFreeCPUs.String())
	expect(t, l, task{CPUs: 2 * cpu}, "cpus 0-1 numa0=1GiB")
	expect(t, l, task{CPUs: 901}, fit.NoFreeCPUs.String())
	expect(t, l, task{CPUs: 900}, "share 0.9 numa0=1GiB")
}

func TestOverdrawnNUMANodeOffersNothing(t *testing.T) {
	l := structs.NewLedger(small.node())
	l.Memory[0] = -4 * gib
	expect(t, l, task{Memory: 17 * gib}, fit.NoFreeMemory.String())
	expect(t, l, task{Memory: 16 * gib}, "cpus 4 numa1=16GiB")

	l.Memory[1] = gib
	occupy(t, l, "5-7,12-15")
	expect(t, l, task{}, "cpus 0 numa0=0B numa1=1GiB")
}

func TestExclusiveTaskHasTheNodeToItself(t *testing.T) {
	l := structs.NewLedger(twoSockets.node())
	spec := task{CPUs: 500, GPUs: 2 * gpu, Exclusive: true, NUMA: structs.NUMARequire}
	other, _, _ := place(t, l, task{})
	expect(t, l, spec, fit.NotEmpty.String())
	l.Release(&other)
	expect(t, l, spec, "cpus 0-63 numa0=256GiB numa1=256GiB g0 g1")
	expect(t, l, task{}, fit.HeldExclusively.String())
}

func TestPorts(t *testing.T) {
	l := structs.NewLedger(small.node())
	ask := func(ports map[string]int) task { return task{CPUs: 100, Ports: ports} }
	expect(t, l, ask(map[string]int{"ui": 20000, "http": 80, "debug": 0}), "share 0.1 numa0=1GiB :20001 :80 :20000")
	expect(t, l, ask(map[string]int{"http": 80}), fit.NoFreePorts.String())
	expect(t, l, ask(map[string]int{"a": 0, "b": 0, "c": 20003}), fit.NoFreePorts.String())
	expect(t, l, ask(map[string]int{"a": 0, "b": 0, "c": 20004}), "share 0.1 numa0=1GiB :20002 :20003 :20004")
	expect(t, l, ask(map[string]int{"a": 0}), fit.NoFreePorts.String())
	expect(t, l, ask(map[string]int{"a": 81}), "share 0.1 numa0=1GiB :81")
}
