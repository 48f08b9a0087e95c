package fsm

import (
	"cmp"
	"slices"

	"github.com/muster/muster/structs"
)

// SubmitJob adds a job. Its spec has been normalized, and has its CPUs and memory
// filled in.
type SubmitJob struct {
	User string
	Spec *structs.JobSpec
}

func (op *SubmitJob) apply(m *Machine) Result {
	s := &m.state
	user := s.User(op.User)
	switch {
	case user == nil:
		return refuse(ErrNotFound, "there is no user %s", op.User)
	case op.Spec == nil || !op.Spec.Complete():
		return refuse(ErrInvalid, "the job's defaults have not been filled in")
	case s.unfinished.len() >= structs.MaxUnfinishedJobs:
		return refuse(ErrLimit, "the cluster is at its limit of %d unfinished jobs", structs.MaxUnfinishedJobs)
	case s.meta.Cluster.Storage == "" && op.Spec.NamesOutput():
		return refuse(ErrInvalid, "the job names %s, and this cluster has no storage, as it was made without `server --init --storage DIR`: name a shared folder in its place", structs.OutputVariable)
	}
	for _, id := range op.Spec.After {
		if s.Job(id) == nil {
			return refuse(ErrNotFound, "after: there is no job %d", id)
		}
	}
	spec, refusal := s.admit(user, op.Spec)
	if refusal.Err != nil {
		return refusal
	}
	s.meta.LastJob++
	job := &structs.Job{
		ID: s.meta.LastJob, User: user.Name, Account: user.Account, Spec: spec, Version: 1, Tenant: s.tenantOf(spec.Queue, user.Name),
		Tasks: make([]structs.TaskProgress, len(op.Spec.Tasks)), Submitted: m.now,
	}
	for i := range job.Tasks {
		task := &op.Spec.Tasks[i]
		job.Tasks[i] = structs.TaskProgress{Count: *task.Count, Fresh: task.Instances()}
	}
	if op.Spec.Gang {
		job.Gang = &structs.Gang{}
	}
	m.putJob(job)
	s.indexName(job)
	s.indexState(job)
	countJob(m.editTenant(job.Tenant), job, 1)
	m.awaitDependencies(job)
	return Result{Job: job.ID}
}

// UpdateJob makes a new version of an unfinished job's spec, which holds for its live
// allocations too. What is nil stays as it is.
type UpdateJob struct {
	Job       structs.JobID
	Priority  *int
	TimeLimit *structs.Duration // zero for none
}

func (op *UpdateJob) apply(m *Machine) Result {
	switch job := m.state.Job(op.Job); {
	case job == nil:
		return refuse(ErrNotFound, "there is no job %d", op.Job)
	case job.State.Final():
		return refuse(ErrConflict, "job %d has ended", op.Job)
	case op.Priority != nil && (*op.Priority < 0 || *op.Priority > structs.MaxPriority):
		return refuse(ErrInvalid, "priority: %d is not from 0 to %d", *op.Priority, structs.MaxPriority)
	case op.TimeLimit != nil && *op.TimeLimit < 0:
		return refuse(ErrInvalid, "time_limit: it cannot be negative")
	}
	spec := *m.state.Job(op.Job).Spec
	spec.Priority = cmp.Or(op.Priority, spec.Priority)
	if op.TimeLimit != nil {
		var err error
		if spec.TimeLimit, err = m.state.queues.Find(spec.Queue).TimeLimit(*op.TimeLimit); err != nil {
			return refuse(ErrInvalid, "%v", err)
		}
	}
	job := m.editJob(op.Job)
	job.Spec, job.Version = &spec, job.Version+1
	m.changes.Updated = append(m.changes.Updated, job.ID)
	return Result{}
}

// StopJob cancels the instances that wait, and asks the live ones to stop. It does
// nothing to a job whose outcome is already decided.
type StopJob struct{ Job structs.JobID }

func (op *StopJob) apply(m *Machine) Result {
	s := &m.state
	switch job := s.Job(op.Job); {
	case job == nil:
		return refuse(ErrNotFound, "there is no job %d", op.Job)
	case job.State.Final() || job.Closed():
		return Result{}
	}
	job := m.editJob(op.Job)
	job.Stopping = true
	m.windDown(job, structs.ReasonCancelled)
	m.updateState(job)
	return Result{}
}

// DropJobs forgets finished jobs, and passes over any other.
type DropJobs struct{ Jobs []structs.JobID }

func (op *DropJobs) apply(m *Machine) Result {
	s := &m.state
	for _, id := range op.Jobs {
		if job := s.Job(id); job == nil || !job.State.Final() {
			continue
		}
		job := m.editJob(id)
		for _, alloc := range slices.Collect(s.Allocations(id)) {
			s.allocations.delete(attemptKey(alloc.Instance, alloc.Attempt))
		}
		for _, k := range nameKeys(job) {
			s.jobsByName.delete(k)
		}
		s.finished.delete(finishedKey(job))
		s.jobs.delete(idKey(id))
		m.jobs[id] = nil
	}
	return Result{}
}

func nameKeys(job *structs.Job) [2]key {
	return [2]key{{nameGroup(job.User), uint64(job.ID)}, {nameGroup(job.User, job.Spec.Name), uint64(job.ID)}}
}

func finishedKey(job *structs.Job) key { return key{uint64(job.Finished), uint64(job.ID)} }

func (s *State) indexName(job *structs.Job) {
	for _, k := range nameKeys(job) {
		s.jobsByName.put(k, job.ID)
	}
}

// indexState enters a job that is in neither index of states.
func (s *State) indexState(job *structs.Job) {
	if job.State.Final() {
		s.finished.put(finishedKey(job), job.ID)
		return
	}
	s.unfinished.put(idKey(job.ID), job.ID)
	if job.State == structs.JobRunning {
		s.runningJobs++
	}
}
