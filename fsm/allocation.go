package fsm

import (
	"cmp"

	"github.com/muster/muster/structs"
)

// Report is one node's news. It can speak only for that node's live allocations,
// so a late or repeated report changes nothing.
type Report struct {
	Node     structs.NodeID
	Statuses []structs.AllocStatus
	Faults   []structs.GPUFault
}

func (op *Report) apply(m *Machine) Result {
	// Faults go first, so that a GPU is out before it is seen to be free.
	for _, fault := range op.Faults {
		m.recordFault(op.Node, fault)
	}
	for _, status := range op.Statuses {
		stored := m.state.LiveAllocation(op.Node, status.ID)
		if stored == nil {
			continue
		}
		alloc := *stored
		starts := alloc.Started == 0 && status.Started != 0
		if starts {
			m.start(&alloc, status.Started)
		}
		if status.Outcome != nil && status.Outcome.State.Final() {
			m.finish(&alloc, *status.Outcome)
		} else if starts {
			m.putAllocation(&alloc)
		}
	}
	return Result{}
}

// Evict asks live allocations on one node to stop, for a reason that is not their
// user's.
type Evict struct {
	Node        structs.NodeID
	Allocations []structs.AllocID
	Reason      structs.Reason
}

func (op *Evict) apply(m *Machine) Result {
	if !op.Reason.State().Interrupted() {
		return refuse(ErrInvalid, "%q is no reason to evict", op.Reason)
	}
	victims := make([]Victim, len(op.Allocations))
	for i, id := range op.Allocations {
		victims[i] = Victim{op.Node, id}
	}
	m.interrupt(victims, op.Reason)
	return Result{}
}

// interrupt stops live allocations for a reason that is not their jobs'. If a gang cannot go on
// without them, the rest of it is stopped too, so that all can save their work together.
func (m *Machine) interrupt(victims []Victim, reason structs.Reason) {
	var members []*structs.Allocation
	for _, victim := range victims {
		if alloc := m.state.LiveAllocation(victim.Node, victim.ID); alloc != nil && alloc.State != structs.AllocStopping {
			m.stop(alloc, reason)
			m.editLedger(alloc.Node) // so that the planner hears of it
			if m.editJob(alloc.Job).Spec.IsMember(alloc.Task) {
				members = append(members, alloc)
			}
		}
	}
	for _, alloc := range members {
		m.loseMember(m.editJob(alloc.Job), alloc, structs.NewOutcome(reason, nil, "", m.now))
	}
}

// stop asks for an allocation to be stopped. It keeps its resources until its
// node says that it has gone.
func (m *Machine) stop(stored *structs.Allocation, reason structs.Reason) {
	if stored.State < structs.AllocStopping {
		alloc := *stored
		alloc.State, alloc.Stop = structs.AllocStopping, reason
		m.putAllocation(&alloc)
	}
}

// since keeps a time from a node's clock between what the servers know came
// before it, and now. A node that gives no time means now.
func (m *Machine) since(earliest, claimed structs.Time) structs.Time {
	return max(earliest, min(cmp.Or(claimed, m.now), m.now))
}

// start records a start on the caller's own copy of an allocation.
func (m *Machine) start(alloc *structs.Allocation, at structs.Time) {
	alloc.Started = m.since(alloc.Created, at)
	alloc.State = max(alloc.State, structs.AllocRunning)

	job := m.editJob(alloc.Job)
	job.Started = cmp.Or(job.Started, alloc.Started)
	job.Tasks[alloc.Task].Starting--
	job.Tasks[alloc.Task].Running++
	m.updateState(job)
}

// finish stores the caller's own copy of an allocation as final, and frees what it
// held.
func (m *Machine) finish(alloc *structs.Allocation, outcome structs.Outcome) {
	outcome.At = m.since(max(alloc.Created, alloc.Started), outcome.At)
	alloc.State, alloc.Outcome = outcome.State, &outcome
	m.putAllocation(alloc)
	m.editLedger(alloc.Node).Release(&alloc.Grant)

	job := m.editJob(alloc.Job)
	task := &job.Tasks[alloc.Task]
	if alloc.Started == 0 {
		task.Starting--
	} else {
		task.Running--
	}
	tenant := m.editTenant(job.Tenant)
	tenant.Held = tenant.Held.Plus(alloc.Holdings(), -1)
	m.state.charge(job.Tenant, alloc)
	m.settle(job, alloc)
	m.updateState(job)
}
