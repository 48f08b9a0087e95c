package view

import "github.com/muster/muster/structs"

// NUMA is one NUMA node of a machine.
type NUMA struct {
	ID          structs.NUMAID `json:"id"`
	CPUs        structs.CPUSet `json:"cpus"`
	MemoryBytes int64          `json:"memory_bytes"`
	Distances   []int          `json:"distances,omitempty"`
}

// NewNUMA shows a NUMA node.
func NewNUMA(node *structs.NUMANode) NUMA {
	return NUMA{ID: node.ID, CPUs: node.CPUs, MemoryBytes: int64(node.Memory), Distances: node.Distances}
}

// GPU is one GPU of a machine.
type GPU struct {
	ID            structs.GPUID       `json:"id"`
	Vendor        structs.Vendor      `json:"vendor"`
	Model         string              `json:"model"`
	MemoryBytes   int64               `json:"memory_bytes"`
	NUMA          structs.NUMAID      `json:"numa"`
	PCI           string              `json:"pci"`
	OpenCLVersion string              `json:"opencl_version"`
	Driver        string              `json:"driver,omitempty"`
	Capability    string              `json:"capability,omitempty"`
	ComputeUnits  int                 `json:"compute_units,omitempty"`
	Parent        structs.GPUID       `json:"parent,omitempty"`
	Links         []structs.LinkScore `json:"links,omitempty"`
}

// NewGPU shows a GPU.
func NewGPU(gpu *structs.GPU) GPU {
	return GPU{
		ID: gpu.ID, Vendor: gpu.Vendor, Model: gpu.Model, MemoryBytes: int64(gpu.Memory), NUMA: gpu.NUMA, PCI: gpu.PCI,
		OpenCLVersion: gpu.OpenCLVersion, Driver: gpu.Driver, Capability: gpu.Capability, ComputeUnits: gpu.ComputeUnits,
		Parent: gpu.Parent, Links: gpu.Links,
	}
}
