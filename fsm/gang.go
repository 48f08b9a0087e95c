package fsm

import (
	"slices"

	"github.com/muster/muster/structs"
)

// startGang makes all of a gang's allocations, or none.
func (m *Machine) startGang(members []Placement) {
	if len(members) == 0 {
		return
	}
	job := m.editJob(members[0].Job)
	for i := range members {
		m.editLedger(members[i].Node) // so that the planner hears of it either way
	}
	if !m.gangHolds(job, members) {
		return
	}
	gang := job.Gang
	gang.Round, gang.Cause, gang.Members = gang.Round+1, nil, make([]structs.Member, len(members))
	for i := range members {
		alloc := m.place(&members[i])
		gang.Members[i] = structs.NewMember(alloc, m.editLedger(alloc.Node).Node)
	}
}

// gangHolds reports whether placements are a quorum of a gang that waits, each task's
// from its first instance on, and whether they all fit at once.
func (m *Machine) gangHolds(job *structs.Job, members []Placement) bool {
	if job == nil || job.Gang == nil || !job.Gang.Waits() {
		return false
	}
	trial := map[structs.NodeID]*structs.Ledger{}
	for task := range job.Tasks {
		if !job.Spec.IsMember(task) {
			continue
		}
		next := structs.Instance{Job: job.ID, Task: task}
		for ; len(members) > 0 && members[0].Instance == next; next.Index, members = next.Index+1, members[1:] {
			p := &members[0]
			if ledger := m.editLedger(p.Node); ledger != nil && trial[p.Node] == nil {
				trial[p.Node] = ledger.Clone()
			}
			if !m.holds(p, job, trial[p.Node]) {
				return false
			}
			trial[p.Node].Hold(&p.Grant)
		}
		if next.Index < job.Spec.Tasks[task].Quorum() {
			return false
		}
	}
	return len(members) == 0
}

// settleMember takes in the end of a member, and judges the round if it was the last.
// Only then is it known whether a rank's failure was its own, or the echo of a node
// that had gone.
func (m *Machine) settleMember(job *structs.Job, last *structs.Allocation) {
	gang := job.Gang
	asked := last.State == structs.AllocCancelled && (gang.Collapsing || job.Stopping)
	if last.State != structs.AllocSucceeded && !asked {
		m.loseMember(job, last, last.Outcome)
	}
	switch {
	case job.Stopping:
		job.Failure = gang.Cause
	case job.Live() > 0 || !gang.Collapsing || stateOf(job) == structs.JobSucceeded:
	case gang.Cause.Outcome.State.Interrupted() && *job.Spec.Requeue:
		m.restartGang(job)
	case !gang.Cause.Outcome.State.Interrupted() && gang.Failures < job.Spec.Retries:
		gang.Failures++
		m.restartGang(job)
	default:
		m.conclude(job, gang.Cause)
	}
}

// loseMember makes a gang collapse, unless it can do without the member.
func (m *Machine) loseMember(job *structs.Job, member *structs.Allocation, outcome *structs.Outcome) {
	gang := job.Gang
	if job.Verdict.Final() || !gang.Collapsing && outcome.State.Interrupted() && m.canSpare(job, member) {
		return
	}
	if cause := gang.Cause; cause == nil || explainsBetter(outcome, cause.Outcome) ||
		cause.Instance == member.Instance && outcome.Reason == cause.Outcome.Reason { // what was foreseen has happened
		gang.Cause = &structs.Failure{Instance: member.Instance, Attempt: member.Attempt, Outcome: outcome}
	}
	if gang.Collapsing {
		return
	}
	gang.Collapsing = true
	for _, peer := range slices.Collect(m.state.Allocations(job.ID)) {
		if job.Spec.IsMember(peer.Task) {
			m.stop(peer, structs.ReasonPeerFailed)
		}
	}
}

// explainsBetter puts any interruption before any failure, and else the earlier.
func explainsBetter(a, b *structs.Outcome) bool {
	if a.State.Interrupted() != b.State.Interrupted() {
		return a.State.Interrupted()
	}
	return a.At < b.At
}

// canSpare reports whether an elastic task still has its minimum without a member
// that is stopping or has ended. Its first instance is where the ranks meet.
func (m *Machine) canSpare(job *structs.Job, member *structs.Allocation) bool {
	task := &job.Spec.Tasks[member.Task]
	if task.MinCount == 0 || member.Index == 0 {
		return false
	}
	sound := 0
	for peer := range m.state.AllocationsFrom(structs.Instance{Job: job.ID, Task: member.Task}, 0) {
		if peer.Task == member.Task && peer.ID >= job.Gang.Since && (peer.State < structs.AllocStopping || peer.State == structs.AllocSucceeded) {
			sound++
		}
	}
	return sound >= task.MinCount
}

// restartGang makes every member wait again, whatever became of it in this round.
func (m *Machine) restartGang(job *structs.Job) {
	var latest []*structs.Allocation
	for alloc := range m.state.Allocations(job.ID) {
		if n := len(latest); n > 0 && latest[n-1].Instance == alloc.Instance {
			latest[n-1] = alloc
		} else if job.Spec.IsMember(alloc.Task) {
			latest = append(latest, alloc)
		}
	}
	for _, last := range latest {
		fateOf(job, last).count(&job.Tasks[last.Task], -1)
	}
	job.Gang.Since, job.Gang.Members, job.Gang.Collapsing = m.state.meta.LastAlloc+1, nil, false
	for _, last := range latest {
		m.record(job, last)
	}
}
