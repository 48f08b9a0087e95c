package query

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// FindJob finds a job by its id, or the caller's latest of a name. Another user's
// job looks just like one that does not exist.
func (r Reader) FindJob(idOrName string) (*structs.Job, error) {
	id, err := strconv.ParseUint(idOrName, 10, 64)
	if err == nil {
		if job := r.State.Job(structs.JobID(id)); job != nil && r.Caller.Reaches(job) {
			return job, nil
		}
		return nil, notFound("there is no job %d that you may see: `muster jobs` lists them", id)
	}
	if user := r.Caller.User; user != nil {
		for job := range r.State.JobsNamed(user.Name, idOrName, fsm.Newest) {
			return job, nil
		}
	}
	return nil, notFound("you have no job named %q: `muster jobs` lists them", idOrName)
}

// JobFilter narrows a list of jobs. The zero value leaves nothing out.
type JobFilter struct {
	States     []structs.JobState // any of these
	User, Name string
}

// Jobs returns a page of jobs, newest first, starting at from, or with 0 at the
// newest. After the last page, next is 0.
func (r Reader) Jobs(filter JobFilter, from structs.JobID, limit int) (jobs []view.Job, next structs.JobID) {
	if user := r.Caller.User; user != nil && !user.Admin {
		filter.User = cmp.Or(filter.User, user.Name)
	}
	if !r.Caller.ActsFor(filter.User) {
		return []view.Job{}, 0
	}
	jobs, following := page(r.candidates(filter, cmp.Or(from, fsm.Newest)), limit, filter.accepts, NewJob)
	if following != nil {
		next = following.ID
	}
	return jobs, next
}

// candidates picks the index that is likely to have the fewest jobs to pass over.
func (r Reader) candidates(filter JobFilter, from structs.JobID) iter.Seq[*structs.Job] {
	totals := r.State.Totals()
	onlyUnfinished := len(filter.States) > 0 && !slices.ContainsFunc(filter.States, structs.JobState.Final)
	switch {
	case filter.User != "" && filter.Name != "":
		return r.State.JobsNamed(filter.User, filter.Name, from)
	case onlyUnfinished && (filter.User == "" || totals.PendingJobs+totals.RunningJobs < totals.FinishedJobs):
		return r.State.UnfinishedJobs(from)
	case filter.User != "":
		return r.State.JobsOf(filter.User, from)
	default:
		return r.State.Jobs(from)
	}
}

func (f JobFilter) accepts(job *structs.Job) bool {
	return (len(f.States) == 0 || slices.Contains(f.States, job.State)) &&
		(f.User == "" || f.User == job.User) && (f.Name == "" || f.Name == job.Spec.Name)
}

// NewJob shows a job as lists do, with no Waiting, Spec or FirstFailure.
func NewJob(job *structs.Job) view.Job {
	shown := view.Job{
		ID: job.ID, Name: job.Spec.Name, User: job.User, Queue: job.Spec.Queue, Priority: *job.Spec.Priority,
		State: job.State, Stopping: job.Closed() && !job.State.Final(),
		Submitted: job.Submitted.UTC(), Started: job.Started.UTC(), Finished: job.Finished.UTC(),
	}
	for i := range job.Tasks {
		task := &job.Tasks[i]
		shown.Counts.Pending += task.Pending()
		shown.Counts.Running += task.Running
		shown.Counts.Succeeded += task.Succeeded
		shown.Counts.Failed += task.Failed
		shown.Counts.Cancelled += task.Cancelled
	}
	switch job.State {
	case structs.JobSucceeded:
		shown.ExitCode, shown.Reason = new(0), structs.ReasonExit
	case structs.JobFailed:
		outcome := job.Failure.Outcome
		shown.ExitCode, shown.Reason, shown.Message = outcome.ExitCode, outcome.Reason, outcome.Message
	case structs.JobCancelled:
		shown.Reason = structs.ReasonCancelled
	case structs.JobPending, structs.JobRunning:
		if cause := causeOf(job); cause != nil && (job.Gang != nil || job.Verdict.Final()) {
			shown.Reason = cause.Outcome.Reason
		}
		shown.Message = remedy(job)
	}
	if gang := job.Gang; gang != nil {
		shown.Restarts, shown.RetriesSpent = max(gang.Round-1, 0), gang.Failures
	}
	return shown
}

// Job shows one job, with its output folder and its first failure.
func (r Reader) Job(job *structs.Job) view.Job {
	shown := NewJob(job)
	shown.Output = r.State.Cluster().Output(job)
	if cause := causeOf(job); cause != nil && cause.Attempt > 0 {
		shown.FirstFailure = new(r.Allocation(job, r.State.Attempt(cause.Instance, cause.Attempt)))
	}
	return shown
}

// causeOf finds the failure that explains the state a job is in, if one does.
func causeOf(job *structs.Job) *structs.Failure {
	switch {
	case job.State == structs.JobSucceeded:
		return nil
	case job.Gang != nil && !job.Closed():
		return job.Gang.Cause
	default:
		return job.Failure
	}
}

// remedy says what is being done about an unfinished job that does not simply run.
func remedy(job *structs.Job) string {
	switch gang := job.Gang; {
	case job.Verdict.Final():
		return fmt.Sprintf("it has %v, and what is left of it is being stopped", job.Verdict)
	case job.Stopping || gang == nil || gang.Cause == nil:
		return ""
	case gang.Collapsing:
		return "the rest of the gang is being stopped"
	case gang.Cause.Outcome.State.Interrupted():
		return "the gang is requeued, no retry spent"
	default:
		return fmt.Sprintf("the gang will restart, on retry %d of %d", gang.Failures, job.Spec.Retries)
	}
}
