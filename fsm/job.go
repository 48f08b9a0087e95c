package fsm

import (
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
	}
	s.meta.LastJob++
	job := &structs.Job{
		ID: s.meta.LastJob, User: user.Name, Account: user.Account, Spec: op.Spec, Version: 1,
		Tasks: make([]structs.TaskProgress, len(op.Spec.Tasks)), Submitted: m.now,
	}
	for i := range job.Tasks {
		count := *op.Spec.Tasks[i].Count
		job.Tasks[i] = structs.TaskProgress{Count: count, Fresh: structs.Span(0, count)}
	}
	m.putJob(job)
	s.indexName(job)
	s.indexState(job)
	return Result{Job: job.ID}
}

// StopJob cancels the instances that wait, and asks the live ones to stop. It does
// nothing to a job that is final.
type StopJob struct{ Job structs.JobID }

func (op *StopJob) apply(m *Machine) Result {
	s := &m.state
	switch job := s.Job(op.Job); {
	case job == nil:
		return refuse(ErrNotFound, "there is no job %d", op.Job)
	case job.State.Final() || job.Stopping:
		return Result{}
	}
	job := m.editJob(op.Job)
	job.Stopping = true
	for i := range job.Tasks {
		task := &job.Tasks[i]
		task.Cancelled += task.Waiting()
		task.Fresh, task.Again = nil, 0
	}
	for _, previous := range slices.Collect(s.Again(job.ID)) {
		s.again.delete(attemptKey(previous.Instance, 0))
	}
	for _, alloc := range slices.Collect(s.Allocations(job.ID)) {
		m.stop(alloc, structs.ReasonCancelled)
	}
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

// updateState makes a job's state follow from its instances.
func (m *Machine) updateState(job *structs.Job) {
	state := stateOf(job)
	if state == job.State {
		return
	}
	if job.State == structs.JobRunning {
		m.state.runningJobs--
	}
	job.State = state
	if state.Final() {
		job.Finished = m.now
		m.state.unfinished.delete(idKey(job.ID))
		m.state.indexState(job)
	} else if state == structs.JobRunning {
		m.state.runningJobs++
	}
}

func stateOf(job *structs.Job) structs.JobState {
	var pending, cancelled, failed bool
	for i := range job.Tasks {
		task := &job.Tasks[i]
		if task.Running > 0 {
			return structs.JobRunning
		}
		pending = pending || task.Pending() > 0
		cancelled = cancelled || task.Cancelled > 0
		failed = failed || task.Failed > 0
	}
	switch {
	case pending:
		return structs.JobPending
	case cancelled:
		return structs.JobCancelled
	case failed:
		return structs.JobFailed
	default:
		return structs.JobSucceeded
	}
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
