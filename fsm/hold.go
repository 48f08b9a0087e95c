package fsm

import (
	"iter"
	"slices"

	"github.com/muster/muster/structs"
)

// Hold is the place of a demand that others are being preempted for. It lasts, through
// any change of leader, until the demand starts or no longer waits; so no victim can be
// let back in ahead of it.
type Hold struct {
	Gang    bool
	Members []Placement // one, unless it is a gang's
}

// First is the instance that names the hold.
func (h *Hold) First() structs.Instance { return h.Members[0].Instance }

// Preemption stops victims and holds their place, or does neither.
type Preemption struct {
	Hold
	Victims []Victim
}

// Victim names a live allocation.
type Victim struct {
	Node structs.NodeID
	ID   structs.AllocID
}

// Holds yields every hold, in order of job.
func (s *State) Holds() iter.Seq[*Hold] { return s.holds.all() }

// IsHeld reports whether an instance names a hold.
func (s *State) IsHeld(first structs.Instance) bool { return s.holds.get(attemptKey(first, 0)) != nil }

func (m *Machine) preempt(p *Preemption) {
	if len(p.Members) == 0 {
		return
	}
	job, useful := m.editJob(p.First().Job), true
	for _, member := range p.Members {
		_, waits := m.state.waits(job, member.Instance)
		ledger := m.editLedger(member.Node)
		useful = useful && waits && ledger != nil && ledger.Node.Open()
	}
	if !useful {
		return
	}
	m.state.holds.put(attemptKey(p.First(), 0), new(p.Hold))
	m.interrupt(p.Victims, structs.ReasonPreempted)
}

// dropHold drops the hold that an instance names, if there is one.
func (m *Machine) dropHold(first structs.Instance) {
	if m.state.holds.len() > 0 {
		m.state.holds.delete(attemptKey(first, 0))
	}
}

func (m *Machine) dropHolds(job structs.JobID) {
	for _, hold := range slices.Collect(m.state.holds.upFrom(key{group: uint64(job)})) {
		m.dropHold(hold.First())
	}
}
