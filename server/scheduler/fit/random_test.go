package fit_test

import (
	"math/rand/v2"

	"pgregory.net/rapid"

	"github.com/muster/muster/structs"
)

// evenly draws from 0 to most. rapid favours small numbers, and so would seldom
// make a machine with much to choose from.
func evenly(t *rapid.T, label string, most int) int {
	return most - rapid.IntRange(0, most).Draw(t, label)
}

// drawNode makes lopsided hardware: gaps in NUMA ids, NUMA nodes without CPUs or
// memory, cores of several widths, and GPUs of several kinds.
func drawNode(t *rapid.T, maxNUMA, maxGPUs int) *structs.Node {
	node := machine{}.node()
	hardware := &node.Hardware
	for i := range 1 + evenly(t, "more NUMA nodes", maxNUMA-1) {
		numa := structs.NUMANode{ID: structs.NUMAID(3*i + 1), Memory: structs.Bytes(evenly(t, "GiB", 4)) * gib}
		for range max(evenly(t, "cores", 3), 1-i) {
			core := structs.Core{NUMA: numa.ID}
			for range rapid.SampledFrom([]int{2, 2, 1, 4}).Draw(t, "threads") {
				next := structs.NewCPUSet(hardware.CPUs.Len())
				core.CPUs, numa.CPUs, hardware.CPUs = core.CPUs.Union(next), numa.CPUs.Union(next), hardware.CPUs.Union(next)
			}
			hardware.Cores = append(hardware.Cores, core)
		}
		hardware.NUMA = append(hardware.NUMA, numa)
	}
	kinds := []structs.GPU{
		{Vendor: structs.NVIDIA, Model: "H100"},
		{Vendor: structs.NVIDIA, Model: "A100"},
		{Vendor: structs.AMD, Model: "MI300X"},
		{Vendor: structs.NVIDIA, Model: "H100", Parent: "card"},
	}[:rapid.IntRange(1, 4).Draw(t, "kinds of GPU")]
	for i := range evenly(t, "GPUs", maxGPUs) {
		device := rapid.SampledFrom(kinds).Draw(t, "kind")
		device.ID, device.NUMA = gpuID(i), structs.NoNUMA
		if at := rapid.IntRange(0, len(hardware.NUMA)).Draw(t, "attached to"); at < len(hardware.NUMA) {
			device.NUMA = hardware.NUMA[at].ID
		}
		hardware.GPUs = append(hardware.GPUs, device)
	}
	// A draw for each pair would be thousands, and shrink to nothing simpler.
	pairs := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed of pairs"), 0))
	if levels := evenly(t, "link levels", 3); levels > 0 {
		setLinks(node, func(_, _ int) structs.LinkScore { return structs.LinkScore(10 + 100*pairs.IntN(levels)) })
	}
	if levels := evenly(t, "distance levels", 3); levels > 0 {
		setDistances(node, func(_, _ int) int { return 12 + 10*pairs.IntN(levels) })
	}
	if err := hardware.Validate(); err != nil {
		t.Fatal(err)
	}
	return node
}

// drawLedger holds part of a node, and at times more than it offers.
func drawLedger(t *rapid.T, node *structs.Node) *structs.Ledger {
	l := structs.NewLedger(node)
	busy := func() bool { return rapid.IntRange(0, 3).Draw(t, "busy") == 3 }
	for held := range node.Hardware.CPUs.All() {
		if busy() {
			l.Pool = l.Pool.Minus(structs.NewCPUSet(held))
		}
	}
	l.Shared = structs.MilliCPU(rapid.IntRange(0, 4).Draw(t, "shares")) * 600
	for i := range l.Memory {
		if busy() {
			l.Memory[i] -= structs.Bytes(rapid.IntRange(1, 5).Draw(t, "GiB held")) * gib
		}
	}
	for i := range l.GPUs {
		if busy() {
			l.GPUs[i] = rapid.SampledFrom([]structs.MilliGPU{0, 500, 250, 750, -500}).Draw(t, "GPU left")
		}
	}
	return l
}

// drawTask asks for up to half of a node, or a little more.
func drawTask(t *rapid.T, hardware *structs.Hardware) *task {
	spec := &task{
		CPUs:   structs.MilliCPU(rapid.IntRange(1, hardware.CPUs.Len()/2+1).Draw(t, "cpus")) * cpu,
		Memory: structs.Bytes(rapid.IntRange(1, int(hardware.Memory()/gib)+1).Draw(t, "half GiB")) * gib / 2,
		GPUs:   structs.MilliGPU(rapid.IntRange(0, len(hardware.GPUs)/2+1).Draw(t, "gpus")) * gpu,
		NUMA:   rapid.SampledFrom([]structs.NUMAPolicy{structs.NUMARequire, structs.NUMAPrefer, structs.NUMAIgnore}).Draw(t, "numa"),
	}
	spec.CPUs -= rapid.SampledFrom([]structs.MilliCPU{0, 0, 0, 700}).Draw(t, "less CPU")
	if spec.GPUs == gpu {
		spec.GPUs = rapid.SampledFrom([]structs.MilliGPU{gpu, 500, 250}).Draw(t, "share")
	}
	if spec.GPUs > 0 {
		spec.GPUModels = rapid.SampledFrom([]structs.GPUModels{nil, nil, nil, {"H100", "MI300X"}}).Draw(t, "models")
	}
	return spec
}
