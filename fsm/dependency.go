package fsm

import (
	"fmt"
	"slices"

	"github.com/muster/muster/structs"
)

// Unmet lists the jobs of a job's After that have yet to end, each once.
func (s *State) Unmet(job *structs.Job) []structs.JobID {
	unmet := slices.DeleteFunc(slices.Clone(job.Spec.After), func(id structs.JobID) bool {
		other := s.Job(id)
		return other == nil || other.State.Final()
	})
	slices.Sort(unmet)
	return slices.Compact(unmet)
}

func dependentKey(awaited, dependent structs.JobID) key {
	return key{uint64(awaited), uint64(dependent)}
}

func (s *State) indexDependencies(job *structs.Job) (count int) {
	unmet := s.Unmet(job)
	for _, id := range unmet {
		s.dependents.put(dependentKey(id, job.ID), job.ID)
	}
	return len(unmet)
}

// awaitDependencies makes a new job wait for others. They are older, so there is no cycle.
func (m *Machine) awaitDependencies(job *structs.Job) {
	job.Blockers = m.state.indexDependencies(job)
	for _, id := range job.Spec.After {
		m.failIfLetDown(job, m.state.Job(id))
	}
}

func (m *Machine) failIfLetDown(job, awaited *structs.Job) {
	if awaited.State.Final() && awaited.State != structs.JobSucceeded && !job.Closed() {
		message := fmt.Sprintf("it was to run after job %d (%s), which ended as %v", awaited.ID, awaited.Spec.Name, awaited.State)
		m.conclude(job, &structs.Failure{Outcome: structs.NewOutcome(structs.ReasonDependencyFailed, nil, message, m.now)})
		m.updateState(job)
	}
}

// releaseDependents tells the jobs that waited for those that have just ended. A
// failure runs down a chain of any length, with no recursion.
func (m *Machine) releaseDependents() {
	s := &m.state
	for len(m.ended) > 0 {
		awaited := m.ended[0]
		m.ended = m.ended[1:]
		for _, id := range slices.Collect(s.dependents.upFrom(dependentKey(awaited, 0))) {
			s.dependents.delete(dependentKey(awaited, id))
			if job := s.Job(id); job != nil && !job.Closed() {
				job = m.editJob(id)
				job.Blockers--
				m.failIfLetDown(job, s.Job(awaited))
			}
		}
	}
}
