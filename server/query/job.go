package query

import (
	"cmp"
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

// NewJob shows a job as lists do, with neither Waiting nor Spec.
func NewJob(job *structs.Job) view.Job {
	shown := view.Job{
		ID: job.ID, Name: job.Spec.Name, User: job.User, Queue: job.Spec.Queue, Priority: *job.Spec.Priority,
		State: job.State, Stopping: job.Stopping && !job.State.Final(),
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
	}
	return shown
}
