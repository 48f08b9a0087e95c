// Package fsm is the replicated state: commands in, snapshots and changes out.
//
// It has no clock, random source, I/O or goroutine of its own, so the same
// commands give the same state on every server, in the planner's fork and in a
// simulation. It records facts and guards transitions: whoever proposes a plan,
// nothing is promised twice and nothing final changes.
package fsm

import (
	"slices"

	"github.com/muster/muster/structs"
)

// Machine applies commands to a state. One goroutine owns it, and shares the
// state through [Machine.Snapshot].
type Machine struct {
	state State

	now     structs.Time // of the command being applied
	changes *Changes
	ended   []structs.JobID // jobs whose dependents have yet to hear
	// These were copied during this Apply. No snapshot can see them yet, so a
	// thousand placements on one node change one ledger in place.
	jobs    map[structs.JobID]*structs.Job
	ledgers map[structs.NodeID]*structs.Ledger
	tenants map[structs.TenantID]*structs.Tenant
}

// Changes says what one Raft entry touched.
type Changes struct {
	Index uint64
	// A node is named when its ledger changes, too. A job that the state no longer
	// has was dropped.
	Jobs  []structs.JobID
	Nodes []structs.NodeID
	// Allocations has each new value, in order.
	Allocations []*structs.Allocation
	// Updated has the jobs whose spec has a new version.
	Updated []structs.JobID
	// Refused has the instances of placements that no longer held.
	Refused []structs.Instance
}

// New returns a machine with an empty state.
func New() *Machine { return newState().Fork() }

// Fork returns a machine that starts from s and never affects it. It costs O(1).
func (s *State) Fork() *Machine {
	// Copying a tree writes to its header, and others may be reading s.
	private := *s
	return &Machine{
		state:   *private.copy(),
		jobs:    map[structs.JobID]*structs.Job{},
		ledgers: map[structs.NodeID]*structs.Ledger{},
		tenants: map[structs.TenantID]*structs.Tenant{},
	}
}

// Snapshot returns the state as it is now, for any goroutine to read. It costs
// O(1).
func (m *Machine) Snapshot() *State { return m.state.copy() }

// Peek returns the state itself, which the next Apply changes. It is for an owner that
// shares it with no other goroutine, and spares it the copying that a snapshot causes.
func (m *Machine) Peek() *State { return &m.state }

// Apply applies the commands of the Raft entry at index, and returns a result for
// each. A command that is refused changes nothing.
func (m *Machine) Apply(index uint64, commands ...Command) ([]Result, *Changes) {
	m.state.meta.Index = index
	m.changes = &Changes{Index: index}
	results := make([]Result, len(commands))
	for i, command := range commands {
		m.now = command.Time
		m.expireCheckpoints()
		results[i] = m.applyOnce(command)
		m.releaseDependents()
	}
	m.sealEdits()
	return results, m.changes
}

// sealEdits makes the next edit of any record start from a new copy.
func (m *Machine) sealEdits() {
	// Deleting by name keeps a small entry cheap after a large one grew the maps.
	for _, id := range m.changes.Jobs {
		delete(m.jobs, id)
	}
	for _, id := range m.changes.Nodes {
		delete(m.ledgers, id)
	}
	clear(m.tenants)
}

// editJob returns a job that may be changed in place, or nil if there is none.
func (m *Machine) editJob(id structs.JobID) *structs.Job {
	if job, copied := m.jobs[id]; copied {
		return job
	}
	stored := m.state.Job(id)
	if stored == nil {
		return nil
	}
	job := *stored
	job.Tasks = slices.Clone(job.Tasks)
	if job.Gang != nil {
		job.Gang = new(*job.Gang)
	}
	m.putJob(&job)
	return &job
}

func (m *Machine) putJob(job *structs.Job) {
	m.state.jobs.put(idKey(job.ID), job)
	m.jobs[job.ID] = job
	m.changes.Jobs = append(m.changes.Jobs, job.ID)
}

// editLedger returns a ledger that may be changed in place, or nil if there is
// none.
func (m *Machine) editLedger(id structs.NodeID) *structs.Ledger {
	if ledger, copied := m.ledgers[id]; copied {
		return ledger
	}
	ledger := m.state.Ledger(id)
	if ledger != nil {
		ledger = ledger.Clone()
		m.putLedger(ledger)
	}
	return ledger
}

func (m *Machine) putLedger(ledger *structs.Ledger) {
	id := ledger.Node.ID
	m.state.ledgers.put(idKey(id), ledger)
	if m.ledgers[id] == nil {
		m.changes.Nodes = append(m.changes.Nodes, id)
	}
	m.ledgers[id] = ledger
}

func (m *Machine) putAllocation(alloc *structs.Allocation) {
	m.state.allocations.put(attemptKey(alloc.Instance, alloc.Attempt), alloc)
	if alloc.State.Final() {
		m.state.live.delete(liveKey(alloc.Node, alloc.ID))
	} else {
		m.state.live.put(liveKey(alloc.Node, alloc.ID), alloc)
	}
	m.changes.Allocations = append(m.changes.Allocations, alloc)
}
