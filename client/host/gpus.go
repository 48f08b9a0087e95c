package host

import (
	"github.com/muster/muster/client/keeper"
	"github.com/muster/muster/nodeenv"
	"github.com/muster/muster/structs"
)

// gpuMeter adds up one run's use of its GPUs. It sees nothing while no agent runs.
type gpuMeter struct {
	Busy, Watched structs.Duration // summed over its GPUs
	MemoryPeak    structs.Bytes
	Joules        float64

	memory   structs.Bytes
	at       structs.Uptime
	counters map[structs.GPUID]float64 // each GPU's joules at the last look
}

// savePeriod bounds how much of a meter's totals is lost with an agent.
const savePeriod = structs.Minute

func (r *runner) measureGPUs(run *record, gpus map[structs.GPUID]nodeenv.GPUUse, pids []int) {
	if len(run.Grant.GPUs) == 0 {
		return
	}
	before := run.GPU.Watched
	run.GPU.measure(keeper.Uptime(), run.Grant.GPUs, gpus, pids)
	if before/savePeriod != run.GPU.Watched/savePeriod {
		r.changed[run.Key] = struct{}{}
	}
}

func (m *gpuMeter) measure(now structs.Uptime, shares []structs.GPUShare, gpus map[structs.GPUID]nodeenv.GPUUse, pids []int) {
	if m.counters == nil {
		m.counters, m.at = map[structs.GPUID]float64{}, now
	}
	elapsed := now.Sub(m.at)
	m.at, m.memory = now, 0
	for _, share := range shares {
		gpu, answered := gpus[share.ID]
		if !answered {
			continue
		}
		own, part := ownUse(share.Share, &gpu, pids)
		m.memory += own.Memory
		m.Watched += elapsed
		m.Busy += structs.Duration(own.Utilization * float64(elapsed))
		if last, known := m.counters[share.ID]; known {
			m.Joules += part * (gpu.Joules - last)
		}
		m.counters[share.ID] = gpu.Joules
	}
	m.MemoryPeak = max(m.MemoryPeak, m.memory)
}

// ownUse finds what some processes use of a GPU, and their part of its energy. All
// that happens on a whole GPU is its holder's, which is known even where the
// driver's process ids are not this namespace's.
func ownUse(share structs.MilliGPU, gpu *nodeenv.GPUUse, pids []int) (own nodeenv.ProcessUse, part float64) {
	if share.Whole() {
		return nodeenv.ProcessUse{Utilization: gpu.Utilization, Memory: gpu.Memory}, 1
	}
	for _, pid := range pids {
		own.Memory += gpu.Processes[pid].Memory
		own.Utilization += gpu.Processes[pid].Utilization
	}
	own.Utilization = min(own.Utilization, 1)
	var all float64
	for _, process := range gpu.Processes {
		all += process.Utilization
	}
	if all > 0 {
		return own, own.Utilization / all
	}
	return own, float64(share) / float64(structs.WholeGPU)
}

func (m *gpuMeter) addTo(usage *structs.Usage) {
	usage.GPUMemory, usage.GPUMemoryPeak, usage.GPUJoules = m.memory, m.MemoryPeak, m.Joules
	if m.Watched > 0 {
		usage.GPUUtilization = float64(m.Busy) / float64(m.Watched)
	}
}
