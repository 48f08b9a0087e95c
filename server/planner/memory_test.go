package planner_test

import (
	"runtime"
	"testing"

	"github.com/muster/muster/structs"
)

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkMemory reports what the state and the planner keep for each thing.
func BenchmarkMemory(b *testing.B) {
	const nodes, jobs, allocations = 10_000, 100_000, structs.MaxInstances
	small := task{CPUs: cpu / 3, Memory: structs.GiB}
	for b.Loop() {
		c := newCluster(b, 1)
		measure := func(unit string, count int, add func()) {
			before := liveHeap()
			add()
			c.plan()
			b.ReportMetric((liveHeap()-before)/float64(count), unit)
		}
		measure("B/node", nodes, func() { c.addNodes(nodes, 64, 8, "H100") })
		measure("B/one-task-job", jobs, func() {
			for range jobs {
				c.submit(job{}, small)
			}
		})
		array := small
		array.Count = new(allocations)
		measure("B/allocation", allocations, func() { c.submit(job{}, array) })
		runtime.KeepAlive(c)
	}
}
