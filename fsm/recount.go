package fsm

import (
	"fmt"
	"reflect"

	"github.com/muster/muster/structs"
)

// maxProblems is enough to see a pattern, and keeps the answer small.
const maxProblems = 100

// Recount works out every ledger, count and index again from the allocations, and
// describes each difference and each thing that is promised twice.
func (s *State) Recount() []string {
	r := recount{State: s, counted: make([]structs.Tenant, s.tenants.len()+1)}
	for ledger := range s.ledgers.all() {
		r.node(ledger)
	}
	for job := range s.jobs.all() {
		r.job(job)
	}
	for kept := range s.tenants.all() {
		counted := r.counted[kept.ID]
		counted.ID, counted.Queue, counted.User = kept.ID, kept.Queue, kept.User
		if !reflect.DeepEqual(*kept, counted) {
			r.problem("the use of %s in queue %s is %+v, and a recount gives %+v", kept.User, kept.Queue, *kept, counted)
		}
	}
	for hold := range s.Holds() {
		if _, waits := s.Waits(hold.First()); !waits {
			r.problem("a place is held for %+v, which does not wait", hold.First())
		}
	}
	for _, total := range []struct {
		what          string
		kept, counted int
	}{
		{"allocations", s.allocations.len(), r.attempts},
		{"live allocations, by job", s.live.len(), r.liveByJob},
		{"live allocations, by node", s.live.len(), r.liveByNode},
		{"instances that wait for another attempt", s.again.len(), r.waitingAgain},
		{"running jobs", s.runningJobs, r.running},
		{"jobs by state", s.unfinished.len() + s.finished.len(), s.jobs.len()},
		{"jobs by name", s.jobsByName.len(), 2 * s.jobs.len()},
		{"nodes by name", s.nodesByName.len(), s.ledgers.len()},
	} {
		if total.kept != total.counted {
			r.problem("%s: the state has %d, and a recount gives %d", total.what, total.kept, total.counted)
		}
	}
	return r.problems
}

type recount struct {
	*State
	problems []string
	counted  []structs.Tenant // by id

	attempts, liveByJob, liveByNode, waitingAgain, running int
}

func (r *recount) problem(message string, args ...any) {
	if len(r.problems) < maxProblems {
		r.problems = append(r.problems, fmt.Sprintf(message, args...))
	}
}

func (r *recount) node(kept *structs.Ledger) {
	node := kept.Node
	counted := structs.NewLedger(node)
	var cpus structs.CPUSet
	gpus := map[structs.GPUID]structs.MilliGPU{}
	for alloc := range r.Live(node.ID) {
		r.liveByNode++
		grant := &alloc.Grant
		// An older allocation may hold what the node has since stopped offering,
		// but never what another holds.
		twice := cpus.Common(grant.CPUs) > 0 || alloc.ID > node.Revised && !counted.Admits(grant)
		for _, gpu := range grant.GPUs {
			gpus[gpu.ID] += gpu.Share
			twice = twice || gpus[gpu.ID] > structs.WholeGPU
		}
		if twice {
			r.problem("node %s: allocation %d of job %d holds resources that are not free", node.Name, alloc.ID, alloc.Job)
		}
		cpus = cpus.Union(grant.CPUs)
		counted.Hold(grant)
	}
	if !counted.Equal(kept) {
		r.problem("node %s: its ledger is %+v, and a recount gives %+v", node.Name, *kept, *counted)
	}
	if node.Presence != structs.NodeUp && counted.Allocations > 0 {
		r.problem("node %s is not up, and has %d live allocations", node.Name, counted.Allocations)
	}
}

func (r *recount) job(job *structs.Job) {
	counted := make([]structs.TaskProgress, len(job.Tasks))
	tried := make([]int, len(job.Tasks))
	countJob(&r.counted[job.Tenant], job, 1)
	var previous *structs.Allocation
	for alloc := range r.Allocations(job.ID) {
		r.attempts++
		switch {
		case previous == nil || previous.Instance != alloc.Instance:
			r.lastAttempt(job, previous, counted)
			tried[alloc.Task]++
		case !previous.State.Final():
			r.problem("job %d: attempts %d and %d of %+v overlap", job.ID, previous.Attempt, alloc.Attempt, alloc.Instance)
		}
		previous = alloc
	}
	r.lastAttempt(job, previous, counted)

	for i, kept := range job.Tasks {
		task := &counted[i]
		task.Count, task.Fresh = kept.Count, kept.Fresh
		untried := kept.Count - tried[i]
		if job.Closed() {
			task.Cancelled, untried = task.Cancelled+untried, 0
		}
		if !reflect.DeepEqual(kept, *task) || kept.Fresh.Len() != untried {
			r.problem("job %d: task %d stands at %+v, and a recount gives %+v with %d untried", job.ID, i, kept, *task, untried)
		}
	}
	if _, unfinished := r.unfinished.lookup(idKey(job.ID)); job.State != stateOf(job) || unfinished == job.State.Final() {
		r.problem("job %d is listed as %v, and its instances say %v", job.ID, job.State, stateOf(job))
	}
	if blockers := len(r.Unmet(job)); job.Blockers != blockers && !job.Closed() {
		r.problem("job %d waits for %d others, and a recount gives %d", job.ID, job.Blockers, blockers)
	}
	if gang := job.Gang; gang != nil && !job.Closed() && !job.State.Final() && gang.Waits() != (job.Live() == 0) {
		r.problem("job %d: its gang has %d members, and %d are live", job.ID, len(gang.Members), job.Live())
	}
	if job.State == structs.JobRunning {
		r.running++
	}
}

// lastAttempt counts an instance by its latest allocation, if there is one.
func (r *recount) lastAttempt(job *structs.Job, last *structs.Allocation, counted []structs.TaskProgress) {
	if last == nil {
		return
	}
	task := &counted[last.Task]
	listed := last
	switch {
	case !last.State.Final():
		r.liveByJob++
		r.counted[job.Tenant].Held = r.counted[job.Tenant].Held.Plus(last.Holdings(), 1)
		listed = r.LiveAllocation(last.Node, last.ID)
		if last.Started == 0 {
			task.Starting++
		} else {
			task.Running++
		}
	case fateOf(job, last).count(task, 1) == waitsAgain:
		r.waitingAgain++
		listed = r.again.get(attemptKey(last.Instance, 0))
	}
	if listed != last || job.Tasks[last.Task].Fresh.Contains(last.Index) {
		r.problem("job %d: allocation %d is indexed wrongly", job.ID, last.ID)
	}
}
