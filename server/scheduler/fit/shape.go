// Package fit places one shape on one node: whether it fits, and with exactly
// which CPUs, memory, GPUs and ports.
//
// The work comes in three steps, by how often it is needed. [Shape.Match] settles
// what does not change as tasks come and go, [Shape.Check] tests a ledger, and
// [Shape.Pick] chooses the grant. All three are pure.
package fit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/structs"
)

// Shape is all that placement needs to know of a request. It never changes.
type Shape struct {
	CPUs      structs.MilliCPU
	Memory    structs.Bytes
	GPUs      structs.MilliGPU
	GPUModels structs.GPUModels
	GPUMemory structs.Bytes
	NUMA      structs.NUMAPolicy
	Exclusive bool
	Account   string
	Require   []structs.Requirement // ordered by name
	Ports     []int                 // in the order of the task's PortNames; 0 is any
}

// NewShape returns the shape of a valid task whose CPUs and Memory are filled in,
// to be run as a UNIX account.
func NewShape(task *structs.TaskSpec, account string) *Shape {
	s := &Shape{
		CPUs: task.CPUs, Memory: task.Memory,
		GPUs: task.GPUs, GPUModels: task.GPUModels, GPUMemory: task.GPUMemory,
		NUMA: task.NUMA, Exclusive: task.Exclusive, Account: account,
		Ports: portNumbers(task),
	}
	for _, name := range slices.Sorted(maps.Keys(task.Require)) {
		requirement, _ := structs.ParseRequirement(name, task.Require[name]) // validated with the task
		s.Require = append(s.Require, requirement)
	}
	return s
}

func portNumbers(task *structs.TaskSpec) []int {
	var ports []int
	for _, name := range task.PortNames() {
		ports = append(ports, task.Ports[name])
	}
	return ports
}

// Key identifies a shape: requests with equal keys can share one.
type Key struct {
	cpus              structs.MilliCPU
	gpus              structs.MilliGPU
	memory, gpuMemory structs.Bytes
	numa              structs.NUMAPolicy
	exclusive         bool
	account           string
	lists             string // models, requirements and ports, which most tasks lack
}

// KeyOf returns the key of the shape that [NewShape] would make.
func KeyOf(task *structs.TaskSpec, account string) Key {
	key := Key{
		cpus: task.CPUs, gpus: task.GPUs, memory: task.Memory, gpuMemory: task.GPUMemory,
		numa: task.NUMA, exclusive: task.Exclusive, account: account,
	}
	if len(task.GPUModels)+len(task.Require)+len(task.Ports) > 0 {
		// fmt prints a map in the order of its keys.
		key.lists = fmt.Sprintf("%q%q%d", slices.Sorted(slices.Values(task.GPUModels)), task.Require, portNumbers(task))
	}
	return key
}

// gpuShare is how much the shape takes of each of its GPUs.
func (s *Shape) gpuShare() structs.MilliGPU { return min(s.GPUs, structs.WholeGPU) }

// localNeed is what the shape must find on its own NUMA nodes, GPUs apart. A
// share of the pool runs anywhere, and an exclusive task has everything.
func (s *Shape) localNeed() need {
	switch {
	case s.Exclusive:
		return need{}
	case s.CPUs.Whole():
		return need{cpus: int(s.CPUs / structs.WholeCPU), memory: s.Memory}
	default:
		return need{memory: s.Memory}
	}
}
