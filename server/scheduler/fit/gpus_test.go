package fit_test

import (
	"math/bits"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/server/scheduler/fit"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/testenv"
)

// dgx1 takes its links from the output of nvidia-smi topo -m.
func dgx1(t *testing.T) *structs.Node {
	text, err := os.ReadFile(testenv.Data(t, "gpus/dgx1-v100-links.txt"))
	if err != nil {
		t.Fatal(err)
	}
	rows := strings.Split(string(text), "\n")[1:]
	scores := map[string]structs.LinkScore{"SYS": structs.LinkCrossSocket, "NV1": structs.LinkDirect, "NV2": 2 * structs.LinkDirect}
	node := twoSockets.node()
	setLinks(node, func(a, b int) structs.LinkScore {
		path := strings.Fields(rows[a])[1+b]
		if scores[path] == 0 {
			t.Fatalf("GPUs %d and %d are joined by %q", a, b, path)
		}
		return scores[path]
	})
	return node
}

func TestDGX1GivesTheBestLinkedFreeSet(t *testing.T) {
	node := dgx1(t)
	for free := range uint64(256) {
		for _, count := range []int{2, 4} {
			best := 0
			for set := range uint64(256) {
				if set&^free == 0 && bits.OnesCount64(set) == count {
					best = max(best, sumLinks(&node.Hardware, set))
				}
			}
			l := structs.NewLedger(node)
			occupy(t, l, "", members(255&^free)...)
			grant, _, _ := place(t, l, task{CPUs: 4 * cpu, GPUs: structs.MilliGPU(count) * gpu})
			if got := sumLinks(&node.Hardware, placementOf(&node.Hardware, &grant).gpus); got != best {
				t.Errorf("of GPUs %v, %s scores %d, and the best %d score %d", members(free), describe(grant), got, count, best)
			}
		}
	}
}

func TestLinksOutweighNUMAUnlessItIsRequired(t *testing.T) {
	node := dgx1(t)
	for policy, want := range map[structs.NUMAPolicy]string{
		structs.NUMAPrefer:  "cpus 0,16,32,48 numa0=1GiB numa1=1GiB g0 g4",
		structs.NUMARequire: "cpus 0-1,32-33 numa0=2GiB g0 g1",
	} {
		l := structs.NewLedger(node)
		occupy(t, l, "", 2, 3, 5, 6, 7)
		if expect(t, l, task{CPUs: 4 * cpu, Memory: 2 * gib, GPUs: 2 * gpu, NUMA: policy}, want) == 0 {
			t.Errorf("with numa = %v, the grant is rated as good as any", policy)
		}
	}
}

func TestSingleGPUsKeepPairsAndSocketsWhole(t *testing.T) {
	node := twoSockets.node()
	setLinks(node, switched)
	l := structs.NewLedger(node)
	occupy(t, l, "", 6)
	expect(t, l, task{CPUs: 2 * cpu, GPUs: gpu}, "cpus 16,48 numa1=1GiB g7")
	expect(t, l, task{CPUs: 2 * cpu, GPUs: gpu}, "cpus 17,49 numa1=1GiB g4")
	if locality := expect(t, l, task{CPUs: 2 * cpu, GPUs: 4 * gpu}, "cpus 0,32 numa0=1GiB g0 g1 g2 g3"); locality != 0 {
		t.Errorf("a whole socket's GPUs have locality %d", locality)
	}
}

func TestLargeMachineFindsItsIslands(t *testing.T) {
	node := machine{numa: 32, cores: 1, threads: 1, memory: 4 * gib, gpus: 2}.node()
	setLinks(node, func(a, b int) structs.LinkScore {
		if a/8 == b/8 {
			return structs.LinkDirect
		}
		return structs.LinkCrossSocket
	})
	l := structs.NewLedger(node)
	occupy(t, l, "", 0, 9, 18, 27, 36, 54, 63)
	expect(t, l, task{CPUs: 4 * cpu, Memory: 4 * gib, GPUs: 8 * gpu},
		"cpus 20-23 numa20=1GiB numa21=1GiB numa22=1GiB numa23=1GiB g40 g41 g42 g43 g44 g45 g46 g47")
}

func TestFractionsAndWholeGPUsShareOneLedger(t *testing.T) {
	l := structs.NewLedger(machine{numa: 1, cores: 1, threads: 1, memory: 8 * gib, gpus: 3}.node())
	ask := func(gpus structs.MilliGPU) task { return task{CPUs: 100, GPUs: gpus} }
	expect(t, l, ask(gpu), "share 0.1 numa0=1GiB g0")
	expect(t, l, ask(500), "share 0.1 numa0=1GiB g1*0.5")
	expect(t, l, ask(700), "share 0.1 numa0=1GiB g2*0.7")
	expect(t, l, ask(gpu), fit.NoFreeGPUs.String())
	expect(t, l, ask(250), "share 0.1 numa0=1GiB g2*0.25")
	expect(t, l, ask(501), fit.NoFreeGPUs.String())
	expect(t, l, ask(500), "share 0.1 numa0=1GiB g1*0.5")
}

func TestSharesNeverPromiseMoreGPUMemoryThanThereIs(t *testing.T) {
	node := machine{numa: 1, cores: 1, threads: 1, memory: 64 * gib, gpus: 1}.node()
	node.Hardware.GPUs[0].Memory = 46068 * structs.MiB
	l, spec := structs.NewLedger(node), task{CPUs: 10, GPUs: 1000 / 24, GPUMemory: 2000 * structs.MiB}
	expect(t, l, spec, fit.WrongGPUs.String())

	spec.GPUs = 44 // the least share that has 2,000 MiB
	for range 22 {
		expect(t, l, spec, "share 0.01 numa0=1GiB g0*0.044")
	}
	expect(t, l, spec, fit.NoFreeGPUs.String())
}

func TestLostGPUDoesNotBlockItsNode(t *testing.T) {
	node := machine{numa: 1, cores: 4, threads: 1, memory: 8 * gib, gpus: 3}.node()
	node.Faults, node.Drains = []structs.GPUFault{{GPU: "g0"}}, []structs.Drain{{GPU: "g2"}}
	l := structs.NewLedger(node)
	expect(t, l, task{GPUs: 2 * gpu}, fit.NoFreeGPUs.String())
	expect(t, l, task{GPUs: gpu}, "cpus 0 numa0=1GiB g1")
	expect(t, l, task{}, "cpus 1 numa0=1GiB")
}

func TestGPUsOfOneGrantBelongTogether(t *testing.T) {
	node := machine{numa: 1, cores: 1, threads: 1, memory: 8 * gib, gpus: 7}.node()
	gpus := node.Hardware.GPUs
	gpus[0].Parent, gpus[1].Parent = "card", "card"
	gpus[2].Model = "NVIDIA A10"
	gpus[3].Vendor, gpus[3].Model = structs.AMD, "MI300X"
	gpus[6].Model = "NVIDIA L4"
	l := structs.NewLedger(node)
	ask := func(count structs.MilliGPU) task { return task{CPUs: 100, GPUs: count * gpu} }
	expect(t, l, ask(5), fit.WrongGPUs.String())
	if locality := expect(t, l, ask(2), "share 0.1 numa0=1GiB g4 g5"); locality != 0 {
		t.Errorf("two of one model have locality %d", locality)
	}
	if expect(t, l, ask(2), "share 0.1 numa0=1GiB g2 g6") == 0 {
		t.Error("two models are rated as good as one")
	}
	expect(t, l, ask(2), fit.NoFreeGPUs.String())
	expect(t, l, ask(1), "share 0.1 numa0=1GiB g0")
}
