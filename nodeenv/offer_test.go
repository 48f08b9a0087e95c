package nodeenv

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/structs"
)

// fourGPUs has two GPUs behind one switch, a third on their host bridge, and a
// fourth on the other socket. Their minors are shuffled.
func fourGPUs(t *testing.T) dump {
	d := newDump(t)
	d.nvidia("pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:00.0/0000:03:00.0", 0, 2, testUUID(0))
	d.nvidia("pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:01.0/0000:04:00.0", 0, 0, testUUID(1))
	d.nvidia("pci0000:00/0000:00:03.0/0000:05:00.0", 0, 3, testUUID(2))
	d.nvidia("pci0000:80/0000:80:01.0/0000:81:00.0", 1, 1, testUUID(3))
	return d
}

func TestOfferAPart(t *testing.T) {
	m := fourGPUs(t).discover(fileDrivers)
	got, err := m.Offer(Offer{CPUs: parseList("1,4-5"), Memory: 4 * structs.GiB, GPUs: strings.ToLower(testUUID(3)) + ", 1-2,1"})
	must(t, err)
	same(t, "cores", got.Cores, []structs.Core{{CPUs: parseList("1,5")}, {CPUs: parseList("4")}})
	same(t, "nodes", got.NUMA, []structs.NUMANode{
		{ID: 0, CPUs: parseList("1,4-5"), Memory: 4 * structs.GiB, Distances: []int{10, 21}},
		{ID: 1, Distances: []int{21, 10}},
	})
	same(t, "GPUs", ids(got.GPUs), []string{testUUID(1), testUUID(2), testUUID(3)})
	same(t, "links", got.GPUs[0].Links, []structs.LinkScore{0, structs.LinkHostBridge, structs.LinkCrossSocket})
	same(t, "the machine's own links", len(m.Hardware.GPUs[1].Links), 4)
}

func TestDefaultOfferKeepsAReserveOnEachNode(t *testing.T) {
	got, err := fourGPUs(t).discover(fileDrivers).Offer(Offer{GPUs: "None"})
	must(t, err)
	same(t, "memory in MiB", each(got.NUMA, func(n structs.NUMANode) int { return int(n.Memory / structs.MiB) }), []int{15564, 15565})
	same(t, "GPUs", ids(got.GPUs), nil)
}

func TestBadOffers(t *testing.T) {
	d := fourGPUs(t)
	d.write("/proc/self/status", "Cpus_allowed_list:\t0-5")
	m := d.discover(fileDrivers)
	for want, offer := range map[string]Offer{
		"--cpus names 6-9, but this process can use only CPUs 0-5": {CPUs: parseList("4-9")},
		"--memory is 1TiB, but this process can use only 32GiB":    {Memory: structs.TiB},
		`--gpus names "2-4"`:   {GPUs: "0,2-4"},
		`--gpus names "GPU-x"`: {GPUs: "GPU-x"},
		`--gpus names ""`:      {GPUs: "0,,1"},
	} {
		if _, err := m.Offer(offer); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestEveryOfferIsValidAndExact(t *testing.T) {
	d := fourGPUs(t)
	d.write(nodeFolder+"/node1/meminfo", "Node 1 MemTotal: 5000003 kB")
	m := d.discover(fileDrivers)
	rapid.Check(t, func(t *rapid.T) {
		offer := Offer{
			CPUs:   structs.NewCPUSet(rapid.SliceOfN(rapid.IntRange(0, 7), 1, 8).Draw(t, "cpus")...),
			Memory: m.UsableMemory - structs.Bytes(rapid.Int64Range(0, int64(m.UsableMemory)-1).Draw(t, "withheld")),
		}
		got, err := m.Offer(offer)
		if err != nil || got.CPUs != offer.CPUs || got.Memory() != offer.Memory {
			t.Fatalf("got CPUs %v and %v, and error %v", got.CPUs, got.Memory(), err)
		}
		for _, node := range got.NUMA {
			if node.Memory > m.taskMemory[node.ID] {
				t.Fatalf("node %d offers %v of %v", node.ID, node.Memory, m.taskMemory[node.ID])
			}
		}
	})
}

func TestMachinePastTheLimitsStillMakesAnOffer(t *testing.T) {
	d := newDump(t)
	d.write(cpuFolder+"/online", "0-69")
	for i := range 70 {
		d.node(i, fmt.Sprint(i), "")
		d.card(fmt.Sprintf("pci0000:00/0000:%02x:00.0", i+1), "0x030200", "10de:20b0", "nvidia", i)
	}
	m, err := Discover(t.Context(), Options{Sysroot: string(d.tree)})
	must(t, err)
	got, err := m.Offer(Offer{})
	must(t, err)
	same(t, "nodes and GPUs", []int{len(got.NUMA), len(got.GPUs)}, []int{structs.MaxNUMANodes, structs.MaxGPUs})
	wantProblem(t, m, false, "70 NUMA nodes")
	wantProblem(t, m, false, "GPU 64")
}
