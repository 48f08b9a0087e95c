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
	Message  string           `json:"message,omitempty"`  // more about a failure, or what is being done about it
	Stopping bool             `json:"stopping,omitempty"` // its outcome is decided, and processes are left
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

	// FirstFailure is the attempt whose outcome becomes the job's, or for which its
	// gang is restarting. Lists leave it out.
	FirstFailure *Allocation `json:"first_failure,omitempty"`
	// Restarts counts a gang's starts after its first, and RetriesSpent the rounds
	// that it lost by its own fault and was given again.
	Restarts     int `json:"restarts,omitempty"`
	RetriesSpent int `json:"retries_spent,omitempty"`
}

// JobUpdate changes an unfinished job. What is left out stays as it is.
type JobUpdate struct {
	Priority  *int              `json:"priority,omitempty"`
	TimeLimit *structs.Duration `json:"time_limit,omitempty"` // zero for none
}

// Retry asks for a new job of what did not succeed in one that has ended.
type Retry struct {
	// After takes the place of the job's dependencies that did not succeed.
	After []structs.JobID `json:"after,omitempty"`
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

	Grid map[string]string `json:"grid,omitempty"` // its combination of the task's grid
	// OnNotice says that it runs on capacity reserved for another job, and may be
	// preempted for that.
	OnNotice bool `json:"on_notice,omitempty"`
	// Requeued says that it was interrupted, and its instance runs again for no retry.
	Requeued bool `json:"requeued,omitempty"`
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

// JobEvent is one line of a watch on a job. A watch starts with the allocations
// that there are, and goes on with those that change.
type JobEvent struct {
	Job         Job          `json:"job"`
	Allocations []Allocation `json:"allocations,omitempty"`
	// More says that the allocations of this moment go on in the next event.
	More bool `json:"more,omitempty"`
}
