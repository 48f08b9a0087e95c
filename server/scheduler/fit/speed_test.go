package fit_test

import (
	"testing"

	"github.com/muster/muster/server/scheduler/fit"
	"github.com/muster/muster/structs"
)

// inUse returns the ledger of a node with NVSwitch links and a little load.
func inUse(t testing.TB, m machine) *structs.Ledger {
	node := m.node()
	setLinks(node, switched)
	setDistances(node, func(a, b int) int { return 12 + 2*(b-a) })
	l := structs.NewLedger(node)
	occupy(t, l, "0-2,32-33", 0)
	return l
}

func TestCheckAndKeyAllocateNothing(t *testing.T) {
	for _, m := range []machine{twoSockets, {numa: 64, cores: 2, threads: 2, memory: 8 * gib, gpus: 1}} {
		l := inUse(t, m)
		l.Node.Hardware.GPUs[7].Vendor = structs.AMD
		for _, spec := range []task{
			{CPUs: 333, Memory: gib},
			{CPUs: 4 * cpu, Memory: gib, GPUs: 500, Ports: map[string]int{"ui": 0, "http": 80}},
			{CPUs: 24 * cpu, Memory: gib, GPUs: 3 * gpu, NUMA: structs.NUMARequire, Require: map[string]string{"smt": "true"}},
		} {
			shape := fit.NewShape(&spec, "alice")
			match := shape.Match(l.Node)
			var refusal fit.Refusal
			if n := testing.AllocsPerRun(10, func() { refusal = shape.Check(match, l) }); n > 0 || refusal != fit.Fits {
				t.Errorf("checking %+v allocates %v times, and nodes %v", shape, n, refusal)
			}
		}
	}
	spec := &task{CPUs: cpu, Memory: gib, GPUs: gpu}
	if n := testing.AllocsPerRun(10, func() { fit.KeyOf(spec, "alice") }); n > 0 {
		t.Errorf("KeyOf allocates %v times", n)
	}
}

func BenchmarkPlace(b *testing.B) {
	sixteen := machine{numa: 8, cores: 8, threads: 2, memory: 128 * gib, gpus: 2}
	largest := machine{numa: 64, cores: 4, threads: 2, memory: 64 * gib, gpus: 1}
	for _, c := range []struct {
		name    string
		machine machine
		spec    task
	}{
		{"share", twoSockets, task{CPUs: 333, Memory: gib}},
		{"1 CPU", twoSockets, task{CPUs: cpu, Memory: gib}},
		{"1 GPU", twoSockets, task{CPUs: 4 * cpu, Memory: 16 * gib, GPUs: gpu}},
		{"4 GPUs", twoSockets, task{CPUs: 16 * cpu, Memory: 64 * gib, GPUs: 4 * gpu}},
		{"8 of 16 GPUs", sixteen, task{CPUs: 72 * cpu, Memory: 64 * gib, GPUs: 8 * gpu}},
		{"1 of 64 GPUs", largest, task{CPUs: 400 * cpu, Memory: 64 * gib, GPUs: gpu}},
		{"32 of 64 GPUs", largest, task{CPUs: 400 * cpu, Memory: 64 * gib, GPUs: 32 * gpu}},
	} {
		l, shape := inUse(b, c.machine), fit.NewShape(&c.spec, "alice")
		match := shape.Match(l.Node)
		b.Run(c.name+"/Match", func(b *testing.B) {
			for b.Loop() {
				shape.Match(l.Node)
			}
		})
		b.Run(c.name+"/Check and Pick", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if refusal := shape.Check(match, l); refusal != fit.Fits {
					b.Fatal("nodes", refusal)
				}
				shape.Pick(match, l)
			}
		})
	}
}
