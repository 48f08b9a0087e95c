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

	// Failure is the attempt whose outcome becomes the job's: the leader's, the first
	// of a gang, or else that of the lowest failed task and index.
	Failure *Failure

	Submitted, Started, Finished Time

	// Verdict is the state that it will end in, once that no longer depends on the
	// instances that are left. Until then it is JobPending.
	Verdict JobState
	// Blockers counts the jobs of its After that have yet to succeed.
	Blockers int
	Gang     *Gang // nil unless its spec says so
	Tenant   TenantID
}

// Closed reports whether the job will start nothing more.
func (j *Job) Closed() bool { return j.Stopping || j.Verdict.Final() }

// Live counts the allocations of the tasks that are not helpers.
func (j *Job) Live() int {
	live := 0
	for i := range j.Tasks {
		if !j.Spec.Tasks[i].Helper {
			live += j.Tasks[i].Starting + j.Tasks[i].Running
		}
	}
	return live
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

// Failure is an attempt that did not succeed. Its Attempt is zero if the job failed
// without one, for a dependency.
type Failure struct {
	Instance
	Outcome *Outcome
	Attempt int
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
