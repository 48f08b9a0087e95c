package structs

// Job is a submitted spec and how far it has come.
type Job struct {
	ID      JobID
	User    string
	Account string // the UNIX account that its tasks run as
	Spec    *JobSpec
	Version int // of Spec, from 1

	State    JobState
	Stopping bool // its user has asked for it to stop
	Tasks    []TaskProgress

	// Failure is the failed instance with the lowest task and index, whose outcome
	// becomes the job's.
	Failure *Failure

	Submitted, Started, Finished Time
}

// TaskProgress says where each of a task's instances stands. Every instance is
// in exactly one place.
type TaskProgress struct {
	Count int    // how many are wanted
	Fresh Ranges // waiting for their first attempt
	Again int    // waiting for another
	// Starting have a place but no process yet, and Running have both.
	Starting, Running int

	Succeeded, Failed, Cancelled int
}

// Waiting counts the instances that want a place.
func (p *TaskProgress) Waiting() int { return p.Fresh.Len() + p.Again }

// Pending counts the instances that have yet to run, with a place or without.
func (p *TaskProgress) Pending() int { return p.Waiting() + p.Starting }

// Failure is the last attempt of an instance that will not be tried again.
type Failure struct {
	Instance
	Outcome *Outcome
}

// JobState follows from the states of a job's instances.
type JobState uint8

// The states. An interrupted job goes from running back to pending; the last
// three are final.
const (
	JobPending JobState = iota
	JobRunning
	JobSucceeded
	JobFailed
	JobCancelled
)

var jobStates = names[JobState]{"pending", "running", "succeeded", "failed", "cancelled"}

// Final reports whether the job is over, with none of its processes left.
func (s JobState) Final() bool { return s >= JobSucceeded }

func (s JobState) String() string { return jobStates.of(s) }

// MarshalText implements [encoding.TextMarshaler].
func (s JobState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *JobState) UnmarshalText(text []byte) error { return jobStates.parse(text, s) }
