package api

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// retryJob submits, as the job's own user, what did not succeed in it.
func retryJob(x *exchange, retry *view.Retry) error {
	job, err := x.job()
	switch {
	case err != nil:
		return err
	case !job.State.Final():
		return problem(http.StatusConflict, "job %d has not ended: `muster wait %[1]d` returns when it has", job.ID)
	case job.State == structs.JobSucceeded:
		return problem(http.StatusConflict, "job %d succeeded, so there is nothing to retry", job.ID)
	}
	spec := *job.Spec
	for _, id := range spec.After {
		if awaited := x.State.Job(id); awaited != nil && letDown(awaited) && len(retry.After) == 0 {
			return problem(http.StatusConflict, "job %d was to run after job %d, which ended as %v: retry that one first, and give the new job to --after",
				job.ID, id, awaited.State)
		}
	}
	spec.After = append(x.State.Unmet(job), retry.After...)
	spec.Tasks = slices.Clone(spec.Tasks)
	var notices []string
	if !spec.Gang && spec.LeaderTask() < 0 {
		spec.Tasks, notices = remainder(x.State, job)
	}
	return x.submit(&structs.User{Name: job.User, Account: job.Account}, &spec, notices)
}

func letDown(job *structs.Job) bool { return job.State.Final() && job.State != structs.JobSucceeded }

// remainder cuts the tasks of a job down to the instances that did not succeed, and
// names those. Helpers stay whole.
func remainder(state *fsm.State, job *structs.Job) (tasks []structs.TaskSpec, notices []string) {
	for i, task := range job.Spec.Tasks {
		switch succeeded := job.Tasks[i].Succeeded; {
		case task.Helper || succeeded == 0:
		case succeeded == *task.Count:
			notices = append(notices, fmt.Sprintf("task %s succeeded, and is left out", task.Name))
			continue
		default:
			task.OriginalCount = cmp.Or(task.OriginalCount, *task.Count)
			task.Indexes, task.Count = unsuccessful(state, job, i), new(*task.Count-succeeded)
			notices = append(notices, fmt.Sprintf("task %s runs %d of its %d instances again: %s", task.Name, *task.Count, task.OriginalCount, abridge(task.Indexes)))
		}
		tasks = append(tasks, task)
	}
	return tasks, notices
}

// unsuccessful lists the indexes of a task that failed, were cancelled or never ran.
func unsuccessful(state *fsm.State, job *structs.Job, task int) (left structs.Ranges) {
	for index := range job.Spec.Tasks[task].Instances().All() {
		last := state.Attempt(structs.Instance{Job: job.ID, Task: task, Index: index}, 0)
		switch n := len(left); {
		case last != nil && last.State == structs.AllocSucceeded:
		case n > 0 && left[n-1].Last == index-1:
			left[n-1].Last = index
		default:
			left = append(left, structs.Range{First: index, Last: index})
		}
	}
	return left
}

// maxRangesNamed keeps a notice to a line.
const maxRangesNamed = 10

func abridge(indexes structs.Ranges) string {
	if len(indexes) > maxRangesNamed {
		return indexes[:maxRangesNamed].String() + ",…"
	}
	return indexes.String()
}
