package structs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Holds returns the leaf that a job's spec names, if the job could ever run there.
func (t *QueueTree) Holds(spec *JobSpec) (*Queue, error) {
	q := t.Find(spec.Queue)
	if q == nil || len(q.Children) > 0 {
		const shown = 20
		leaves := t.Leaves()
		if len(leaves) > shown {
			leaves = append(leaves[:shown], "…")
		}
		return nil, fmt.Errorf("jobs cannot run in queue %q: choose one of %s", spec.Queue, strings.Join(leaves, ", "))
	}
	for _, need := range spec.leastAtOnce() {
		if limit := q.UserLimit.Exceeded(need); limit != "" {
			return nil, fmt.Errorf("the job needs more at once than a user may have in queue %s, which is %s", q.Path, limit)
		}
		for above := q; above != nil; above = above.Parent {
			if limit := above.Limit.Exceeded(need); limit != "" {
				return nil, fmt.Errorf("the job needs more at once than the limit of queue %s, which is %s", above.Path, limit)
			}
		}
	}
	return q, nil
}

// leastAtOnce lists what must be held at one time for the job to run: each task's one
// instance, or its gang's quorum.
func (s *JobSpec) leastAtOnce() []Holdings {
	needs := make([]Holdings, 1, 1+len(s.Tasks))
	for i := range s.Tasks {
		task := &s.Tasks[i]
		need := Holdings{Amounts: task.Amounts()}
		if len(task.GPUModels) == 1 {
			need = NewHoldings(need.Amounts, task.GPUModels[0])
		}
		if s.IsMember(i) {
			needs[0] = needs[0].Plus(need, task.Quorum())
		} else {
			needs = append(needs, need)
		}
	}
	return needs
}

// Admits reports whether a user is on every list from the queue up.
func (q *Queue) Admits(user string) bool {
	return q == nil || (len(q.Users) == 0 || slices.Contains(q.Users, user)) && q.Parent.Admits(user)
}

// TimeLimit returns the time limit of a job that asks for one, or with zero for none.
func (q *Queue) TimeLimit(asked Duration) (Duration, error) {
	if q.MaxTimeLimit != 0 && asked > q.MaxTimeLimit {
		return 0, fmt.Errorf("time_limit: %v is above the most that queue %s allows, %v", asked, q.Path, q.MaxTimeLimit)
	}
	return cmp.Or(asked, q.DefaultTimeLimit, q.MaxTimeLimit), nil
}
