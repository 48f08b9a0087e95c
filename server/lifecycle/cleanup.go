package lifecycle

import (
	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

// Finished jobs are kept for this long, and up to this many.
const (
	KeepFinished    = 30 * structs.Day
	MaxFinishedJobs = 1_000_000
)

// dropBatch keeps one clean-up from holding up the commands behind it.
const dropBatch = 1024

// Expired returns the next batch of finished jobs to forget. If there is none, it
// says when there will be, or zero if no job has finished.
func Expired(state *fsm.State, now structs.Time) (jobs []structs.JobID, next structs.Time) {
	surplus := state.Totals().FinishedJobs - MaxFinishedJobs
	for job := range state.FinishedJobs() {
		if expires := job.Finished.Add(KeepFinished); expires > now && len(jobs) >= surplus {
			return jobs, expires
		}
		if jobs = append(jobs, job.ID); len(jobs) == dropBatch {
			break
		}
	}
	return jobs, 0
}
