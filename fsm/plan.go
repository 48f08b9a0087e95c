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
	// Gangs each start a gang, with all their placements or none. They are in order of
	// task and index.
	Gangs [][]Placement
	// Abandoned names holds that can no longer be met.
	Abandoned   []structs.Instance
	Preemptions []Preemption
}

// Placement gives one instance exact resources on one node.
type Placement struct {
	structs.Instance
	Node     structs.NodeID
	Grant    structs.Grant
	OnNotice bool
}

func (op *Plan) apply(m *Machine) Result {
	m.state.meta.LastPlan = op.Number
	for i := range op.Placements {
		p := &op.Placements[i]
		if job, ledger := m.editJob(p.Job), m.editLedger(p.Node); m.holds(p, job, ledger) && mayStartAlone(job, p.Task) {
			m.place(p)
		} else {
			m.changes.Refused = append(m.changes.Refused, p.Instance)
		}
	}
	for _, members := range op.Gangs {
		m.startGang(members)
	}
	for _, first := range op.Abandoned {
		m.dropHold(first)
	}
	for i := range op.Preemptions {
		m.preempt(&op.Preemptions[i])
	}
	return Result{}
}

// holds reports whether a placement's instance waits, and its grant is free.
func (m *Machine) holds(p *Placement, job *structs.Job, ledger *structs.Ledger) bool {
	_, waits := m.state.waits(job, p.Instance)
	return waits && job.Blockers == 0 && ledger != nil && ledger.Node.Open() && ledger.Admits(&p.Grant)
}

// mayStartAlone keeps a job within its max_parallel, and lets a member start by itself
// only to grow a gang that runs.
func mayStartAlone(job *structs.Job, task int) bool {
	if job.Spec.IsMember(task) {
		return !job.Gang.Waits() && !job.Gang.Collapsing
	}
	return job.Spec.MaxParallel == 0 || job.Spec.Tasks[task].Helper || job.Live() < job.Spec.MaxParallel
}

// place makes the allocation of a placement that holds.
func (m *Machine) place(p *Placement) *structs.Allocation {
	s, job, ledger := &m.state, m.editJob(p.Job), m.editLedger(p.Node)
	s.meta.LastAlloc++
	alloc := &structs.Allocation{
		ID: s.meta.LastAlloc, Instance: p.Instance, Version: job.Version, Attempt: 1,
		Node: p.Node, Grant: p.Grant, Created: m.now, GPUModel: ledger.Node.Hardware.ModelOf(&p.Grant), OnNotice: p.OnNotice,
	}
	task := &job.Tasks[p.Task]
	if previous, _ := s.waits(job, p.Instance); previous == nil {
		task.Fresh = task.Fresh.Without(p.Index)
	} else {
		alloc.Attempt, alloc.Failures = previous.Attempt+1, previous.Failures
		if previous.State == structs.AllocFailed {
			alloc.Failures++
		}
		s.again.delete(attemptKey(p.Instance, 0))
		task.Again--
	}
	if job.Spec.IsMember(p.Task) {
		alloc.Failures = job.Gang.Failures
	}
	task.Starting++
	ledger.Hold(&alloc.Grant)
	tenant := m.editTenant(job.Tenant)
	tenant.Held = tenant.Held.Plus(alloc.Holdings(), 1)
	m.dropHold(p.Instance)
	m.putAllocation(alloc)
	return alloc
}
