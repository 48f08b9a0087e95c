package main

import (
	"fmt"
	"math"

	"github.com/muster/muster/structs"
)

// Every node is the same.
const (
	nodeCPUs   = 64
	nodeMemory = 512 * structs.GiB
	nodeGPUs   = 8
	nodeNUMA   = 2
	gpuModel   = "H100"
)

func nodeName(n int) string { return fmt.Sprint("n", n) }

const (
	servers = 3
	// submitters is how many clients send jobs at once, each on its own connection.
	submitters = 64
	// endlessCommand is one that a simulated node runs until it is stopped.
	endlessCommand = "serve"
)

// A workload is many equal jobs, each sent in a request of its own. Their tasks
// never end.
type workload struct {
	name  string
	jobs  int
	tasks int // in each job

	cpus   structs.MilliCPU // whole CPUs are exclusive
	memory structs.Bytes
	gpus   int
}

var workloads = []workload{
	{name: "small", jobs: 10_000, tasks: 1, cpus: structs.WholeCPU / 3, memory: structs.GiB},
	{name: "big", jobs: 100, tasks: 1000, cpus: structs.WholeCPU / 3, memory: structs.GiB},
	{name: "gpu", jobs: 5000, tasks: 1, cpus: 4 * structs.WholeCPU, memory: 16 * structs.GiB, gpus: 1},
}

func (w workload) String() string { return w.name }

func (w workload) jobName(n int) string { return fmt.Sprintf("%s-%d", w, n) }

// goal is the number of allocations to place.
func (w workload) goal() int { return w.jobs * w.tasks }

// sized scales the number of jobs, and checks that they all fit at once.
func (w workload) sized(scale float64, nodes int) (workload, error) {
	w.jobs = max(1, int(math.Round(float64(w.jobs)*scale)))
	perNode := min(int(nodeCPUs*structs.WholeCPU/w.cpus), int(nodeMemory/w.memory))
	if w.gpus > 0 {
		perNode = min(perNode, nodeGPUs/w.gpus)
	}
	if w.goal() > perNode*nodes {
		return w, fmt.Errorf("%s has %d tasks, and %d nodes hold only %d: raise -nodes or lower -scale", w, w.goal(), nodes, perNode*nodes)
	}
	return w, nil
}

// checkGrant compares what one task was given with what it asked for.
func (w workload) checkGrant(exclusiveCPUs, gpus int) error {
	if want := int(w.cpus / structs.WholeCPU); exclusiveCPUs != want || gpus != w.gpus {
		return fmt.Errorf("a task has %d CPUs of its own and %d GPUs, and asked for %d and %d", exclusiveCPUs, gpus, want, w.gpus)
	}
	return nil
}
