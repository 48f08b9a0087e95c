package view

import "github.com/muster/muster/structs"

// Queue is how one queue stands, with all that is below it.
type Queue struct {
	Path      string          `json:"path"`
	Weight    float64         `json:"weight"`
	Guarantee structs.Amounts `json:"guarantee"` // scaled down if the cluster is too small for all
	Limit     structs.Quota   `json:"limit"`
	Held      structs.Amounts `json:"held"`
	// Borrowed is what it holds above its guarantee, of the resources that any queue is guaranteed.
	Borrowed structs.Amounts `json:"borrowed"`
	// Share is its part of the present and recent use of itself and its siblings, from 0 to 1.
	// FairShare is its part of their weights.
	Share     float64 `json:"share"`
	FairShare float64 `json:"fair_share"`
	Running   int     `json:"running_jobs"`
	Pending   int     `json:"pending_jobs"`
}

// QueueTree is all the queues, as an operator gave them.
type QueueTree struct {
	Queues []structs.QueueSpec `json:"queues"`
}

// QueuesApplied answers a new tree.
type QueuesApplied struct {
	Changes  []string `json:"changes"`
	Warnings []string `json:"warnings,omitempty"`
}

// UsageKeys are what usage can be split by.
var UsageKeys = []string{"day", "queue", "user", "model"}

// OtherUsers stands in usage for all whom the caller may not see. No user can have this name.
const OtherUsers = "(others)"

// UsageRow is resources over time. Of its first four fields, only those asked for are set.
type UsageRow struct {
	Day   string `json:"day,omitempty"` // in UTC, as 2006-01-02
	Queue string `json:"queue,omitempty"`
	User  string `json:"user,omitempty"`
	Model string `json:"model,omitempty"` // none for tasks with no GPU

	GPUHoursHeld       float64 `json:"gpu_hours_held"`
	GPUHoursUsed       float64 `json:"gpu_hours_used"`
	CPUHoursHeld       float64 `json:"cpu_hours_held"`
	CPUHoursUsed       float64 `json:"cpu_hours_used"`
	MemoryGiBHoursHeld float64 `json:"memory_gib_hours_held"`
}
