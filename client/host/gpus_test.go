package host

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/nodeenv"
	"github.com/muster/muster/structs"
)

func TestGPUMeter(t *testing.T) {
	reading := func(joules float64, memory structs.Bytes) map[structs.GPUID]nodeenv.GPUUse {
		return map[structs.GPUID]nodeenv.GPUUse{"a": {Utilization: 1, Memory: 9 * structs.GiB, Joules: joules, Processes: map[int]nodeenv.ProcessUse{
			10: {Utilization: 0.25, Memory: memory}, 11: {Memory: structs.GiB}, 99: {Utilization: 0.75, Memory: 4 * structs.GiB},
		}}}
	}
	for share, want := range map[structs.MilliGPU]structs.Usage{
		500:  {GPUUtilization: 0.25, GPUMemory: 2 * structs.GiB, GPUMemoryPeak: 4 * structs.GiB, GPUJoules: 200},
		1000: {GPUUtilization: 1, GPUMemory: 9 * structs.GiB, GPUMemoryPeak: 9 * structs.GiB, GPUJoules: 800},
	} {
		var meter gpuMeter
		shares, pids := []structs.GPUShare{{ID: "a", Share: share}}, []int{10, 11, 12}
		second := func(n structs.Duration) structs.Uptime { return structs.Uptime(n * structs.Second) }
		meter.measure(second(100), shares, reading(5000, 0), nil)
		meter.measure(second(102), shares, reading(5400, 3*structs.GiB), pids)
		meter.measure(second(104), shares, nil, pids) // the driver is silent
		meter.measure(second(106), shares, reading(5800, structs.GiB), pids)
		var got structs.Usage
		meter.addTo(&got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("with %v of a GPU:\n%s", share, diff)
		}
	}
}
