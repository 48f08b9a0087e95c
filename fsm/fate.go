package fsm

import (
	"cmp"
	"slices"

	"github.com/muster/muster/structs"
)

// fate is what becomes of an instance whose latest attempt has ended.
type fate int

const (
	succeeded fate = iota
	failed
	cancelled
	waitsAgain
)

// fateOf follows from the job and the attempt alone, so a recount can repeat it.
func fateOf(job *structs.Job, last *structs.Allocation) fate {
	switch again := runsAgain(job, last); {
	case again && !job.Closed():
		return waitsAgain
	case again || last.State == structs.AllocCancelled:
		return cancelled
	case last.State == structs.AllocSucceeded:
		return succeeded
	default:
		return failed
	}
}

// runsAgain has the rule that a failure spends a retry, and an interruption does not.
func runsAgain(job *structs.Job, last *structs.Allocation) bool {
	requeued := last.State.Interrupted() && *job.Spec.Requeue
	switch {
	case job.Spec.Tasks[last.Task].Helper:
		return last.State == structs.AllocFailed || last.State.Interrupted()
	case job.Spec.Gang:
		return requeued || last.ID < job.Gang.Since
	default:
		return requeued || last.State == structs.AllocFailed && last.Failures < job.Spec.Retries
	}
}

// count adds n instances of this fate to a task.
func (f fate) count(task *structs.TaskProgress, n int) fate {
	*[...]*int{succeeded: &task.Succeeded, failed: &task.Failed, cancelled: &task.Cancelled, waitsAgain: &task.Again}[f] += n
	return f
}

// record counts the fate of an instance whose latest attempt has ended.
func (m *Machine) record(job *structs.Job, last *structs.Allocation) fate {
	f := fateOf(job, last).count(&job.Tasks[last.Task], 1)
	if f == waitsAgain {
		m.state.again.put(attemptKey(last.Instance, 0), last)
	}
	return f
}

// settle works out what the end of an attempt means for its job.
func (m *Machine) settle(job *structs.Job, last *structs.Allocation) {
	f := m.record(job, last)
	leader, led := job.Spec.Leader(job.ID)
	leads := led && last.Instance == leader
	switch {
	case job.Verdict.Final() || job.Spec.Tasks[last.Task].Helper:
	case leads && f == succeeded && !job.Stopping:
		m.conclude(job, nil)
	case job.Spec.Gang:
		m.settleMember(job, last)
	case leads && f == failed && !job.Stopping:
		m.conclude(job, failureOf(last))
	case f == failed && (job.Failure == nil || before(last.Instance, job.Failure.Instance)):
		job.Failure = failureOf(last)
	}
	// Helpers outlive nothing.
	if !job.Closed() && hasHelpers(job) && stateOf(job).Final() {
		m.conclude(job, job.Failure)
	}
}

func hasHelpers(job *structs.Job) bool {
	return slices.ContainsFunc(job.Spec.Tasks, func(task structs.TaskSpec) bool { return task.Helper })
}

func failureOf(alloc *structs.Allocation) *structs.Failure {
	return &structs.Failure{Instance: alloc.Instance, Attempt: alloc.Attempt, Outcome: alloc.Outcome}
}

func before(a, b structs.Instance) bool {
	return cmp.Or(cmp.Compare(a.Task, b.Task), cmp.Compare(a.Index, b.Index)) < 0
}

// conclude decides a job's outcome, a success if there is no failure, and stops what
// is left of it.
func (m *Machine) conclude(job *structs.Job, failure *structs.Failure) {
	job.Verdict, job.Failure = structs.JobSucceeded, failure
	if failure != nil {
		job.Verdict = structs.JobFailed
	}
	m.windDown(job, structs.ReasonJobEnded)
}

// windDown cancels the waiting instances of a job that has just closed, and stops its
// live ones.
func (m *Machine) windDown(job *structs.Job, reason structs.Reason) {
	s := &m.state
	m.dropHolds(job.ID)
	for i := range job.Tasks {
		task := &job.Tasks[i]
		task.Cancelled += task.Waiting()
		task.Fresh, task.Again = nil, 0
	}
	for _, previous := range slices.Collect(s.Again(job.ID)) {
		s.again.delete(attemptKey(previous.Instance, 0))
	}
	for _, alloc := range slices.Collect(s.Allocations(job.ID)) {
		m.stop(alloc, reason)
	}
}

// updateState makes a job's state follow from its instances.
func (m *Machine) updateState(job *structs.Job) {
	state := stateOf(job)
	if state == job.State {
		return
	}
	if job.State == structs.JobRunning {
		m.state.runningJobs--
	}
	tenant := m.editTenant(job.Tenant)
	countJob(tenant, job, -1)
	job.State = state
	countJob(tenant, job, 1)
	if state.Final() {
		job.Finished = m.now
		m.state.unfinished.delete(idKey(job.ID))
		m.state.indexState(job)
		m.ended = append(m.ended, job.ID)
	} else if state == structs.JobRunning {
		m.state.runningJobs++
	}
}

// stateOf gives helpers no say, except that a job is not over while they are there.
func stateOf(job *structs.Job) structs.JobState {
	var pending, cancelled, failed bool
	for i := range job.Tasks {
		task, helper := &job.Tasks[i], job.Spec.Tasks[i].Helper
		if helper && !job.Closed() {
			continue
		}
		if task.Running > 0 {
			return structs.JobRunning
		}
		pending = pending || task.Pending() > 0
		cancelled = cancelled || task.Cancelled > 0 && !helper
		failed = failed || task.Failed > 0 && !helper
	}
	switch {
	case pending:
		return structs.JobPending
	case job.Verdict.Final():
		return job.Verdict
	case cancelled:
		return structs.JobCancelled
	case failed:
		return structs.JobFailed
	default:
		return structs.JobSucceeded
	}
}
