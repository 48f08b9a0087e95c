package fit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/server/scheduler/fit"
	"github.com/muster/muster/structs"
)

const (
	cpu = structs.WholeCPU
	gpu = structs.WholeGPU
	gib = structs.GiB
)

type task = structs.TaskSpec

// machine describes a node whose NUMA nodes are all alike. Cores, memory and GPUs
// are for each of them.
type machine struct {
	numa, cores, threads int
	memory               structs.Bytes
	gpus                 int
}

// twoSockets has CPUs 0-15,32-47 and GPUs 0-3 on NUMA node 0.
var twoSockets = machine{numa: 2, cores: 16, threads: 2, memory: 256 * gib, gpus: 4}

// node numbers CPUs as Linux does on x86: every core's first thread comes first.
func (m machine) node() *structs.Node {
	node := &structs.Node{NodeProfile: structs.NodeProfile{Name: "n1", Ports: structs.Range{First: 20000, Last: 20003}}}
	hardware := &node.Hardware
	for id := range structs.NUMAID(m.numa) {
		numa := structs.NUMANode{ID: id, Memory: m.memory}
		for range m.cores {
			core := structs.Core{Socket: int(id), NUMA: id}
			for thread := range m.threads {
				core.CPUs = core.CPUs.Union(structs.NewCPUSet(len(hardware.Cores) + thread*m.numa*m.cores))
			}
			hardware.Cores, numa.CPUs = append(hardware.Cores, core), numa.CPUs.Union(core.CPUs)
		}
		hardware.NUMA, hardware.CPUs = append(hardware.NUMA, numa), hardware.CPUs.Union(numa.CPUs)
		for range m.gpus {
			hardware.GPUs = append(hardware.GPUs, structs.GPU{
				ID: gpuID(len(hardware.GPUs)), Vendor: structs.NVIDIA, Model: "NVIDIA H100 80GB HBM3", Memory: 80 * gib, NUMA: id,
			})
		}
	}
	return node
}

func gpuID(position int) structs.GPUID { return structs.GPUID(fmt.Sprint("g", position)) }

// setLinks scores every pair of GPUs. It calls score once for each, with a < b.
func setLinks(node *structs.Node, score func(a, b int) structs.LinkScore) {
	gpus := node.Hardware.GPUs
	for b := range gpus {
		gpus[b].Links = make([]structs.LinkScore, len(gpus))
		for a := range b {
			gpus[a].Links[b] = score(a, b)
			gpus[b].Links[a] = gpus[a].Links[b]
		}
	}
}

// setDistances is setLinks for NUMA nodes.
func setDistances(node *structs.Node, distance func(a, b int) int) {
	numa := node.Hardware.NUMA
	for b := range numa {
		numa[b].Distances = slices.Repeat([]int{10}, len(numa))
		for a := range b {
			numa[a].Distances[b] = distance(a, b)
			numa[b].Distances[a] = numa[a].Distances[b]
		}
	}
}

// switched scores GPUs behind an NVSwitch, in pairs that share a PCI switch.
func switched(a, b int) structs.LinkScore {
	const direct = 18 * structs.LinkDirect
	switch {
	case a/2 == b/2:
		return direct + structs.LinkOneSwitch
	case a/4 == b/4:
		return direct + structs.LinkSameSocket
	default:
		return direct + structs.LinkCrossSocket
	}
}

// occupy holds CPUs, and the whole GPUs at some positions.
func occupy(t testing.TB, l *structs.Ledger, cpus string, gpus ...int) {
	t.Helper()
	var grant structs.Grant
	if err := grant.CPUs.Set(cpus); err != nil {
		t.Fatal(err)
	}
	for _, position := range gpus {
		grant.GPUs = append(grant.GPUs, structs.GPUShare{ID: gpuID(position), Share: gpu})
	}
	l.Hold(&grant)
}

// place holds and returns the grant of a task of alice's, if it fits. Unless the
// task says otherwise it wants one CPU and 1 GiB.
func place(t testing.TB, l *structs.Ledger, spec task) (structs.Grant, fit.Locality, fit.Refusal) {
	t.Helper()
	if spec.CPUs == 0 {
		spec.CPUs = cpu
	}
	if spec.Memory == 0 {
		spec.Memory = gib
	}
	shape := fit.NewShape(&spec, "alice")
	match := shape.Match(l.Node)
	if refusal := shape.Check(match, l); refusal != fit.Fits {
		return structs.Grant{}, 0, refusal
	}
	grant, locality := shape.Pick(match, l)
	if !l.Admits(&grant) {
		t.Fatalf("the ledger does not admit %s", describe(grant))
	}
	l.Hold(&grant)
	return grant, locality, fit.Fits
}

// expect places a task, and compares its grant, or else its refusal, with want.
func expect(t testing.TB, l *structs.Ledger, spec task, want string) fit.Locality {
	t.Helper()
	grant, locality, refusal := place(t, l, spec)
	got := refusal.String()
	if refusal == fit.Fits {
		got = describe(grant)
	}
	if got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
	return locality
}

// describe gives a grant's CPUs, its memory by NUMA node, its GPUs and its ports.
func describe(grant structs.Grant) string {
	words := []string{"cpus " + grant.CPUs.String()}
	if grant.Share > 0 {
		words[0] = "share " + grant.Share.String()
	}
	for _, part := range grant.Memory {
		words = append(words, fmt.Sprintf("numa%d=%v", part.NUMA, part.Bytes))
	}
	for _, share := range grant.GPUs {
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%s*%v", share.ID, share.Share), "*1"))
	}
	for _, port := range grant.Ports {
		words = append(words, fmt.Sprint(":", port))
	}
	return strings.Join(words, " ")
}
