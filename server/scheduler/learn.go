package scheduler

import (
	"github.com/muster/muster/server/scheduler/pack"
	"github.com/muster/muster/structs"
)

// arrivals is what the scheduler has learnt of the demand. A new leader starts from the jobs
// that are unfinished, since its first Sync names them all.
type arrivals struct {
	demand pack.Demand
	newest structs.JobID
}

// observe counts a job, the first time that it is named. Jobs are named in order.
func (a *arrivals) observe(job *structs.Job) {
	if job.ID <= a.newest {
		return
	}
	a.newest = job.ID
	for i := range job.Spec.Tasks {
		task := &job.Spec.Tasks[i]
		a.demand.Observe(task.Amounts(), task.GPUModels, *task.Count)
	}
}

// scores appends the score of each class of node, or none if no GPU has been asked for.
func (a *arrivals) scores(into []*pack.Score, n *nodes) []*pack.Score {
	if byModel := a.demand.Scores(n.fleet); byModel != nil {
		for _, c := range n.classes {
			into = append(into, byModel[c.model])
		}
	}
	return into
}
