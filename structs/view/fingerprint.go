package view

import "github.com/muster/muster/structs"

// Fingerprint is a machine's online hardware, and apart from it what the process
// that looked may use.
type Fingerprint struct {
	Sockets     int   `json:"sockets"`
	Cores       int   `json:"cores"`
	CPUs        int   `json:"cpus"`
	MemoryBytes int64 `json:"memory_bytes"`

	UsableCPUs        structs.CPUSet `json:"usable_cpus"`
	UsableMemoryBytes int64          `json:"usable_memory_bytes"`

	NUMA     []NUMA    `json:"numa"`
	GPUs     []GPU     `json:"gpus"`
	RDMA     []RDMA    `json:"rdma"`
	Problems []Finding `json:"problems"`
}

// RDMA is an InfiniBand or RoCE adapter.
type RDMA struct {
	Name string         `json:"name"`
	PCI  string         `json:"pci"`
	NUMA structs.NUMAID `json:"numa"`
}

// Finding is something that is wrong with a machine, or if it is not serious,
// something that may be intended but is worth knowing.
type Finding struct {
	What    string `json:"what"`
	Fix     string `json:"fix,omitempty"`
	Serious bool   `json:"serious"`
}

// Diagnosis is what `muster doctor` finds. A machine is healthy if nothing serious
// was found.
type Diagnosis struct {
	Healthy  bool      `json:"healthy"`
	Problems []Finding `json:"problems"`
}

// NewFingerprint shows hardware. Its lists are never null.
func NewFingerprint(h *structs.Hardware) Fingerprint {
	f := Fingerprint{
		Cores: len(h.Cores), CPUs: h.CPUs.Len(), MemoryBytes: int64(h.Memory()),
		NUMA: []NUMA{}, GPUs: []GPU{}, RDMA: []RDMA{}, Problems: []Finding{},
	}
	sockets := map[int]bool{}
	for _, core := range h.Cores {
		sockets[core.Socket] = true
	}
	f.Sockets = len(sockets)
	for i := range h.NUMA {
		f.NUMA = append(f.NUMA, NewNUMA(&h.NUMA[i]))
	}
	for i := range h.GPUs {
		f.GPUs = append(f.GPUs, NewGPU(&h.GPUs[i]))
	}
	for _, adapter := range h.RDMA {
		f.RDMA = append(f.RDMA, RDMA(adapter))
	}
	return f
}
