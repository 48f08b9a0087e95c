package fsm

import "github.com/muster/muster/structs"

// Plan gives waiting instances their places. Each placement stands alone: one
// that no longer holds is passed over, and its job and node appear in the changes
// so that the planner looks at them again.
type Plan struct {
	// Number rises with each plan, so a planner can tell from [State.LastPlan]
	// which of its plans a state already has.
	Number     uint64
	Placements []Placement
}

// Placement gives one instance exact resources on one node.
type Placement struct {
	structs.Instance
	Node  structs.NodeID
	Grant structs.Grant
}

func (op *Plan) apply(m *Machine) Result {
	m.state.meta.LastPlan = op.Number
	for i := range op.Placements {
		if !m.place(&op.Placements[i]) {
			m.changes.Refused = append(m.changes.Refused, op.Placements[i].Instance)
		}
	}
	return Result{}
}

func (m *Machine) place(p *Placement) bool {
	s := &m.state
	job, ledger := m.editJob(p.Job), m.editLedger(p.Node)
	previous, waits := s.waits(job, p.Instance)
	if !waits || ledger == nil || !ledger.Node.Open() || !ledger.Admits(&p.Grant) {
		return false
	}

	s.meta.LastAlloc++
	alloc := &structs.Allocation{
		ID: s.meta.LastAlloc, Instance: p.Instance, Version: job.Version, Attempt: 1,
		Node: p.Node, Grant: p.Grant, Created: m.now,
	}
	task := &job.Tasks[p.Task]
	if previous == nil {
		task.Fresh = task.Fresh.Without(p.Index)
	} else {
		alloc.Attempt, alloc.Failures = previous.Attempt+1, previous.Failures
		if previous.State == structs.AllocFailed {
			alloc.Failures++
		}
		s.again.delete(attemptKey(p.Instance, 0))
		task.Again--
	}
	task.Starting++
	ledger.Hold(&alloc.Grant)
	m.putAllocation(alloc)
	return true
}
