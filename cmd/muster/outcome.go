package main

import (
	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// conclude tells how a job ended, and returns the error with which the process
// exits likewise.
func conclude(console *render.Console, job *view.Job) error {
	end := describeEnd(describeJobState(job), render.Elapsed(job.Started, job.Finished), job.Message)
	if job.Counts.Total() > 1 {
		end += "; " + describeCounts(job.Counts)
	}
	console.Notify("job %d %s", job.ID, end)
	if code := exitCodeOf(job); code != 0 {
		return code
	}
	return nil
}

// exitCodeOf is 0 only for a job that succeeded: a task that Muster stops may
// well exit with 0.
func exitCodeOf(job *view.Job) exitCode {
	switch {
	case job.State == structs.JobSucceeded:
		return 0
	case job.State == structs.JobCancelled:
		return exitInterrupted
	case job.Reason == structs.ReasonTimeLimit:
		return exitTimeLimit
	case job.Reason.State().Interrupted():
		return exitMuster
	case job.ExitCode != nil && *job.ExitCode != 0:
		return exitCode(*job.ExitCode)
	default:
		return exitFailed
	}
}
