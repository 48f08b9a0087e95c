package view

import (
	"time"

	"github.com/muster/muster/structs"
)

// NodeState says whether a node takes work.
type NodeState string

// The states.
const (
	NodeReady    NodeState = "ready"
	NodeDraining NodeState = "draining"
	NodeDrained  NodeState = "drained"
	NodeDown     NodeState = "down"
)

// Node is a node's state, and how much of what it offers is held.
type Node struct {
	Name          string    `json:"name"`
	State         NodeState `json:"state"`
	Since         time.Time `json:"since"` // when it last came up or went down
	DrainDeadline time.Time `json:"drain_deadline,omitzero"`
	Address       string    `json:"address"`
	Version       string    `json:"version"`
	// Away is set while its client is not connected, and its lease has yet to run out. It gets no new work.
	Away      bool   `json:"away,omitempty"`
	Simulated bool   `json:"simulated,omitempty"`
	Owner     string `json:"owner,omitempty"` // set if it runs only this account's work

	Labels     map[string]string    `json:"labels,omitempty"`
	Unenforced []structs.Unenforced `json:"unenforced,omitempty"`

	CPUs            structs.CPUSet   `json:"cpus"`
	CPUsHeld        structs.MilliCPU `json:"cpus_held"`
	Pool            structs.CPUSet   `json:"pool"` // the CPUs that nobody holds, which shares run on
	MemoryBytes     int64            `json:"memory_bytes"`
	MemoryHeldBytes int64            `json:"memory_held_bytes"`
	NUMA            []NodeNUMA       `json:"numa"`
	GPUs            []NodeGPU        `json:"gpus"`
	Live            int              `json:"live_allocations"`

	// Allocations are the live ones that the caller may see. Lists leave them out.
	Allocations []Allocation `json:"allocations,omitempty"`
}

// NodeNUMA is one NUMA node of a node.
type NodeNUMA struct {
	NUMA
	MemoryHeldBytes int64 `json:"memory_held_bytes"`
}

// GPUState says whether a GPU takes work.
type GPUState string

// The states.
const (
	GPUReady    GPUState = "ready"
	GPUDraining GPUState = "draining"
	GPUDrained  GPUState = "drained"
	GPUFaulty   GPUState = "faulty"
)

// NodeGPU is one GPU of a node.
type NodeGPU struct {
	GPU
	State    GPUState         `json:"state"`
	Held     structs.MilliGPU `json:"held"`
	Evidence string           `json:"evidence,omitempty"` // why it is faulty
}

// DrainRequest closes a node, or one GPU of it, to new work.
type DrainRequest struct {
	GPU string `json:"gpu,omitempty"` // an id, or a position from 0
	// Deadline is how long running work may stay. Without one it runs to its end.
	Deadline *structs.Duration `json:"deadline,omitempty"`
}

// ResumeRequest reopens one GPU, or else the node and all its GPUs.
type ResumeRequest struct {
	GPU string `json:"gpu,omitempty"`
}
