// Package view has the objects that the HTTP API sends and takes. The Go client
// returns them, and the CLI's --json prints them.
package view

import (
	"time"

	"github.com/muster/muster/structs"
)

// Submitted answers a submission.
type Submitted struct {
	ID structs.JobID `json:"id"`
	// Notices are worth telling the user: defaults that were chosen, or that no
	// node could hold a task.
	Notices []string `json:"notices,omitempty"`
	// Unplaceable is set if some task fits on none of today's nodes, even when
	// they are empty.
	Unplaceable bool `json:"unplaceable,omitempty"`
}

// Job is a job's state.
type Job struct {
	ID       structs.JobID    `json:"id"`
	Name     string           `json:"name"`
	User     string           `json:"user"`
	Queue    string           `json:"queue"`
	Priority int              `json:"priority"`
	State    structs.JobState `json:"state"`
	ExitCode *int             `json:"exit_code"`
	Reason   structs.Reason   `json:"reason"`
	Message  string           `json:"message,omitempty"`  // more about a failure
	Stopping bool             `json:"stopping,omitempty"` // a stop was asked for, and processes are left
	Counts   Counts           `json:"counts"`

	Submitted time.Time `json:"submitted_at"`
	Started   time.Time `json:"started_at,omitzero"`
	Finished  time.Time `json:"finished_at,omitzero"`

	// Waiting says why pending instances have no place, and Spec is the job with
	// its defaults filled in. Lists leave both out.
	Waiting string           `json:"waiting,omitempty"`
	Spec    *structs.JobSpec `json:"spec,omitempty"`
	// Output is the folder that its tasks know as MUSTER_OUTPUT. Lists leave it out.
	Output string `json:"output,omitempty"`
}

// Counts says how many of a job's instances are in each state.
type Counts struct {
	Pending   int `json:"pending"`
	Running   int `json:"running"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
}

// Total is the number of instances.
func (c Counts) Total() int { return c.Pending + c.Running + c.Succeeded + c.Failed + c.Cancelled }

// Allocation is one attempt of one instance.
type Allocation struct {
	Job      structs.JobID      `json:"job"`
	Task     string             `json:"task"`
	Index    int                `json:"index"`
	Attempt  int                `json:"attempt"`
	Node     string             `json:"node"`
	State    structs.AllocState `json:"state"`
	Reason   structs.Reason     `json:"reason"`
	ExitCode *int               `json:"exit_code"`
	Message  string             `json:"message,omitempty"`

	// CPUs is where it runs. For a live task with a CPUShare, that is the node's
	// pool as it is now; for a finished one, nothing.
	CPUs        structs.CPUSet     `json:"cpus"`
	CPUShare    structs.MilliCPU   `json:"cpu_share,omitempty"`
	NUMA        []structs.NUMAID   `json:"numa"`
	MemoryBytes int64              `json:"memory_bytes"`
	GPUs        []structs.GPUShare `json:"gpus"`
	Ports       map[string]int     `json:"ports,omitempty"`
	Revocable   bool               `json:"revocable"`
	Usage       *Usage             `json:"usage,omitempty"`

	Created  time.Time `json:"created_at"`
	Started  time.Time `json:"started_at,omitzero"`
	Finished time.Time `json:"finished_at,omitzero"`
}

// Usage is what an allocation was measured to use.
type Usage struct {
	CPUSeconds         float64 `json:"cpu_seconds"`
	MemoryBytes        int64   `json:"memory_bytes,omitempty"`
	MemoryPeakBytes    int64   `json:"memory_peak_bytes"`
	GPUUtilization     float64 `json:"gpu_utilization,omitempty"`
	GPUMemoryBytes     int64   `json:"gpu_memory_bytes,omitempty"`
	GPUMemoryPeakBytes int64   `json:"gpu_memory_peak_bytes,omitempty"`
	GPUJoules          float64 `json:"gpu_joules,omitempty"`
}

// JobEvent is one line of a watch on a job. The first has all its allocations,
// and each later one has those that changed.
type JobEvent struct {
	Job         Job          `json:"job"`
	Allocations []Allocation `json:"allocations,omitempty"`
}
