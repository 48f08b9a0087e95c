package agent

import (
	"fmt"
	"slices"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

// gpuHealth is the faults that this node has seen. Each holds until the servers
// have recorded it and an operator has lifted it there.
type gpuHealth struct {
	faults   []structs.GPUFault
	recorded []structs.GPUID // as of the last update
}

func (h *gpuHealth) faultOf(grant *structs.Grant) *structs.GPUFault {
	if i := slices.IndexFunc(h.faults, func(f structs.GPUFault) bool { return grant.HasGPU(f.GPU) }); i >= 0 {
		return &h.faults[i]
	}
	return nil
}

func describe(fault *structs.GPUFault) string {
	return fmt.Sprintf("GPU %s failed: %s", fault.GPU, fault.Evidence)
}

func (a *Agent) noteFault(fault structs.GPUFault) {
	known := slices.ContainsFunc(a.gpus.faults, func(f structs.GPUFault) bool { return f.GPU == fault.GPU })
	if known || a.node.Hardware.GPUPosition(fault.GPU) < 0 {
		return
	}
	a.gpus.faults = append(a.gpus.faults, fault)
	a.dirty = append(a.dirty, a.inOrder()...)
	if a.applied > 0 {
		a.up().Faults = append(a.up().Faults, fault)
	}
}

// hearOfGPUs trusts the GPUs that have been resumed, and repeats the faults that
// the servers lack.
func (a *Agent) hearOfGPUs(u *wire.Update) {
	for _, gpu := range a.gpus.recorded {
		if !slices.Contains(u.FaultyGPUs, gpu) {
			a.gpus.faults = slices.DeleteFunc(a.gpus.faults, func(f structs.GPUFault) bool { return f.GPU == gpu })
			a.orders().TrustGPUs = append(a.orders().TrustGPUs, gpu)
			a.release()
		}
	}
	a.gpus.recorded = u.FaultyGPUs
	for _, fault := range a.gpus.faults {
		if !slices.Contains(u.FaultyGPUs, fault.GPU) {
			a.up().Faults = append(a.up().Faults, fault)
		}
	}
}

// noteSample passes a sample on, and ends a run that has gone over its share of a
// GPU's memory. No driver enforces a share, and any grace would be at the cost of
// the GPU's other users.
func (a *Agent) noteSample(alloc *allocation, usage structs.Usage) {
	if a.applied > 0 && alloc.launch != nil {
		a.up().Samples = append(a.up().Samples, wire.Sample{ID: alloc.key.Alloc, Usage: usage})
	}
	gpus := alloc.run.Grant.GPUs
	if len(gpus) != 1 || gpus[0].Share.Whole() {
		return
	}
	if at := a.node.Hardware.GPUPosition(gpus[0].ID); at >= 0 {
		if limit := gpus[0].Share.Of(a.node.Hardware.GPUs[at].Memory); limit > 0 && usage.GPUMemory > limit {
			a.kill(alloc, structs.ReasonOutOfGPUMemory, fmt.Sprintf(
				"it used %s of GPU memory, and gpus = %v allows %s: ask for a larger share",
				usage.GPUMemory.Rounded(), gpus[0].Share, limit.Rounded()))
		}
	}
}
