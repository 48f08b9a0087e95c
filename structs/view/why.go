package view

import (
	"time"

	"github.com/muster/muster/structs"
)

// Cause is the kind of thing that holds a job back.
type Cause string

// The causes.
const (
	CauseDependency    Cause = "dependency"
	CauseMaxParallel   Cause = "max_parallel"
	CauseBackoff       Cause = "backoff"
	CauseHardware      Cause = "hardware"    // the open nodes could not hold it even if they were empty
	CauseLimit         Cause = "limit"       // of a queue, or of its user
	CauseOrder         Cause = "order"       // another job must start first
	CauseSetAside      Cause = "set_aside"   // the room that there is, is another job's
	CauseReservation   Cause = "reservation" // its own places are not free yet
	CausePreemption    Cause = "preemption"  // those who make way for it have not gone yet
	CauseFragmentation Cause = "fragmentation"
	CauseCapacity      Cause = "capacity"
)

// Why says what holds a job back. With no Cause, nothing does.
type Why struct {
	Cause    Cause   `json:"cause,omitempty"`
	Waiting  string  `json:"waiting,omitempty"` // the cause in words
	InTheWay JobList `json:"in_the_way,omitzero"`
	// Start is when its next instance starts if every job runs to its time limit and no other
	// arrives. StartNote says what that rests on, or why there is none.
	Start     time.Time `json:"estimated_start,omitzero"`
	StartNote string    `json:"start_note,omitempty"`
	// Largest is the most of the same request that would start now, if any would.
	Largest *Request `json:"largest_now,omitempty"`
}

// JobList has some jobs that the caller may see, and counts the rest.
type JobList struct {
	Jobs   []Job `json:"jobs,omitempty"`
	More   int   `json:"more,omitempty"`   // that the caller may see
	Hidden int   `json:"hidden,omitempty"` // of other users
}

// Request is so many instances of a task, and the size of each.
type Request struct {
	Task  string `json:"task"`
	Count int    `json:"count"`
	structs.Amounts
}

// Plan is what would become of a job that was submitted now.
type Plan struct {
	Notices []string `json:"notices,omitempty"`
	// Starting counts the instances that would start at once, and Places has the first of them.
	Starting int          `json:"starting"`
	Places   []Allocation `json:"places,omitempty"`
	Preempts JobList      `json:"preempts,omitzero"`
	Why                   // for the instances that would wait
}
