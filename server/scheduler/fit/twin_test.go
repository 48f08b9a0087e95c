package fit_test

import (
	"math/bits"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/server/scheduler/fit"
	"github.com/muster/muster/structs"
)

// quality orders placements as the docs do. Less is better in each place.
type quality [7]int

const (
	byModels = iota
	byFreeShare
	byLinks
	byNUMANodes
	byGPUNodes
	byDistance
	byRemainder
)

// placement is a set of GPUs and a set of NUMA nodes, by position.
type placement struct{ gpus, numa uint64 }

func members(set uint64) []int {
	var positions []int
	for ; set != 0; set &= set - 1 {
		positions = append(positions, bits.TrailingZeros64(set))
	}
	return positions
}

func sumLinks(hardware *structs.Hardware, gpus uint64) int {
	total := 0
	for _, a := range members(gpus) {
		for _, b := range members(gpus & (1<<a - 1)) {
			if links := hardware.GPUs[a].Links; len(links) > 0 {
				total += int(links[b])
			}
		}
	}
	return total
}

func gpuNodes(hardware *structs.Hardware, gpus uint64) (numa uint64) {
	for _, i := range members(gpus) {
		if id := hardware.GPUs[i].NUMA; id != structs.NoNUMA {
			numa |= 1 << hardware.NUMAPosition(id)
		}
	}
	return numa
}

func placementOf(hardware *structs.Hardware, grant *structs.Grant) (p placement) {
	for _, share := range grant.GPUs {
		p.gpus |= 1 << hardware.GPUPosition(share.ID)
	}
	p.numa = gpuNodes(hardware, p.gpus)
	for i, numa := range hardware.NUMA {
		if numa.CPUs.Common(grant.CPUs) > 0 || slices.Contains(grant.NUMA(), numa.ID) {
			p.numa |= 1 << i
		}
	}
	return p
}

func (p placement) holds(spec *task, l *structs.Ledger) bool {
	hardware, gpus := &l.Node.Hardware, members(p.gpus)
	for _, i := range gpus {
		device := &hardware.GPUs[i]
		if l.GPUs[i] < min(spec.GPUs, gpu) || !spec.GPUModels.Match(device.Model) ||
			device.Vendor != hardware.GPUs[gpus[0]].Vendor || device.Parent != "" && len(gpus) > 1 {
			return false
		}
	}
	cpus, memory := 0, structs.Bytes(0)
	for _, i := range members(p.numa) {
		cpus, memory = cpus+hardware.NUMA[i].CPUs.Common(l.Pool), memory+max(l.Memory[i], 0)
	}
	return len(gpus) == spec.GPUs.Devices() && gpuNodes(hardware, p.gpus)&^p.numa == 0 && memory >= spec.Memory &&
		spec.CPUs <= l.FreeCPU() && (!spec.CPUs.Whole() || spec.CPUs <= structs.MilliCPU(cpus)*cpu)
}

func (p placement) quality(spec *task, l *structs.Ledger) (q quality) {
	hardware := &l.Node.Hardware
	var remainder uint64
	for i, device := range hardware.GPUs {
		switch {
		case p.gpus&(1<<i) != 0:
			q[byFreeShare] = int(l.GPUs[i])
			if device.Model != hardware.GPUs[members(p.gpus)[0]].Model {
				q[byModels] = 1
			}
		case l.GPUs[i] == gpu && p.gpus != 0:
			remainder |= 1 << i
		}
	}
	q[byLinks] = -sumLinks(hardware, p.gpus)
	if spec.GPUs.Whole() {
		q[byRemainder] = -sumLinks(hardware, remainder)
	}
	if spec.NUMA == structs.NUMAIgnore {
		return q
	}
	q[byNUMANodes], q[byGPUNodes] = bits.OnesCount64(p.numa), max(bits.OnesCount64(gpuNodes(hardware, p.gpus)), 1)
	for _, a := range members(p.numa) {
		for _, b := range members(p.numa & (1<<a - 1)) {
			if distances := hardware.NUMA[a].Distances; len(distances) > 0 {
				q[byDistance] += distances[b]
			}
		}
	}
	return q
}

// everyFit rates each way to place a task on at most limit NUMA nodes, best first.
func everyFit(spec *task, l *structs.Ledger, limit int) []quality {
	var all []quality
	for gpus := range uint64(1) << len(l.GPUs) {
		if bits.OnesCount64(gpus) != spec.GPUs.Devices() {
			continue
		}
		for numa := range uint64(1) << len(l.Memory) {
			if p := (placement{gpus, numa}); bits.OnesCount64(numa) <= limit && p.holds(spec, l) {
				all = append(all, p.quality(spec, l))
			}
		}
	}
	slices.SortFunc(all, func(a, b quality) int { return slices.Compare(a[:], b[:]) })
	return all
}

// allowedNUMA is the most NUMA nodes that a task's policy lets it span.
func allowedNUMA(spec *task, node *structs.Node) int {
	limit := structs.MaxNUMANodes
	if spec.NUMA == structs.NUMARequire {
		for _, q := range everyFit(spec, structs.NewLedger(node), limit) {
			limit = min(limit, q[byNUMANodes])
		}
	}
	return limit
}

func TestAgreesWithBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		node := drawNode(t, 5, 7)
		for range 4 {
			l := drawLedger(t, node)
			for range 6 {
				compareWithBruteForce(t, drawTask(t, &node.Hardware), l)
			}
		}
	})
}

func compareWithBruteForce(t *rapid.T, spec *task, l *structs.Ledger) {
	shape, limit := fit.NewShape(spec, ""), allowedNUMA(spec, l.Node)
	match := shape.Match(l.Node)
	onEmpty, now := everyFit(spec, structs.NewLedger(l.Node), limit), everyFit(spec, l, limit)
	if (match.Refusal == fit.Fits) != (len(onEmpty) > 0) {
		t.Fatalf("Match says that nodes %v, and there are %d ways to fit when empty", match.Refusal, len(onEmpty))
	}
	if refusal := shape.Check(match, l); (refusal == fit.Fits) != (len(now) > 0) {
		t.Fatalf("Check says that nodes %v, and there are %d ways to fit", refusal, len(now))
	}
	if len(now) == 0 {
		return
	}
	grant, locality := shape.Pick(match, l)
	checkGrant(t, spec, l, &grant)
	got, ideal := placementOf(&l.Node.Hardware, &grant).quality(spec, l), onEmpty[0]
	if got != now[0] {
		t.Fatalf("%s has quality %v, and the best is %v", describe(grant), got, now[0])
	}
	worse := got[byModels] > ideal[byModels] || got[byLinks] > ideal[byLinks] || got[byNUMANodes] > ideal[byNUMANodes] ||
		got[byNUMANodes] == ideal[byNUMANodes] && got[byDistance] > ideal[byDistance]
	if worse != (locality > 0) {
		t.Fatalf("%s has locality %d, with quality %v against %v when empty", describe(grant), locality, got, ideal)
	}
	l.Hold(&grant)
}

// checkGrant tests what holds of every grant, well chosen or not.
func checkGrant(t *rapid.T, spec *task, l *structs.Ledger, grant *structs.Grant) {
	hardware := &l.Node.Hardware
	if !l.Admits(grant) || !placementOf(hardware, grant).holds(spec, l) {
		t.Fatalf("%s is not free, or its GPUs are wrong", describe(*grant))
	}
	if grant.CPUAmount() != spec.CPUs || spec.CPUs.Whole() != (grant.Share == 0) || grant.TotalMemory() != spec.Memory {
		t.Fatalf("%s is not %v CPUs and %v", describe(*grant), spec.CPUs, spec.Memory)
	}
	for _, numa := range hardware.NUMA {
		if numa.CPUs.Common(grant.CPUs) > 0 && slices.Contains(grant.NUMA(), numa.ID) != (numa.Memory > 0) {
			t.Fatalf("%s has CPUs on NUMA node %d, which has %v", describe(*grant), numa.ID, numa.Memory)
		}
	}
	broken := map[structs.NUMAID]int{}
	for _, core := range hardware.Cores {
		if l.Pool.Covers(core.CPUs) && core.CPUs.Common(grant.CPUs) > 0 && !grant.CPUs.Covers(core.CPUs) {
			if broken[core.NUMA]++; broken[core.NUMA] > 1 {
				t.Fatalf("%s splits two cores of NUMA node %d", describe(*grant), core.NUMA)
			}
		}
	}
}

// Beyond the exact search there is no twin, but Check must still keep its word.
func TestLargeMachinesKeepCheckExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		node := drawNode(t, structs.MaxNUMANodes, structs.MaxGPUs)
		l := drawLedger(t, node)
		for range 8 {
			spec := drawTask(t, &node.Hardware)
			shape := fit.NewShape(spec, "")
			match := shape.Match(node)
			if match.Refusal != fit.Fits {
				continue
			}
			if refusal := shape.Check(match, structs.NewLedger(node)); refusal != fit.Fits {
				t.Fatalf("empty nodes that match %v", refusal)
			}
			switch refusal := shape.Check(match, l); {
			case refusal == fit.Fits:
				grant, _ := shape.Pick(match, l)
				checkGrant(t, spec, l, &grant)
				l.Hold(&grant)
			case refusal == fit.SplitAcrossNUMA && spec.NUMA != structs.NUMARequire:
				t.Fatalf("numa = %v was refused for want of locality", spec.NUMA)
			}
		}
	})
}
