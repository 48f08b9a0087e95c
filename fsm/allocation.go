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
	for _, id := range op.Allocations {
		if alloc := m.state.LiveAllocation(op.Node, id); alloc != nil {
			m.stop(alloc, op.Reason)
		}
	}
	return Result{}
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
	switch tally(task, job, alloc) {
	case waitsAgain:
		m.state.again.put(attemptKey(alloc.Instance, 0), alloc)
	case failedForGood:
		if job.Failure == nil || before(alloc.Instance, job.Failure.Instance) {
			job.Failure = &structs.Failure{Instance: alloc.Instance, Outcome: alloc.Outcome}
		}
	case settled:
	}
	m.updateState(job)
}

// fate is what becomes of an instance when an attempt of it has ended.
type fate int

const (
	settled fate = iota // it succeeded, or was cancelled
	waitsAgain
	failedForGood
)

// tally decides an instance's fate from its last attempt, and counts it in task.
// A failure spends a retry, and an interruption does not.
func tally(task *structs.TaskProgress, job *structs.Job, last *structs.Allocation) fate {
	again := last.State.Interrupted() && *job.Spec.Requeue ||
		last.State == structs.AllocFailed && last.Failures < job.Spec.Retries
	switch {
	case last.State == structs.AllocSucceeded:
		task.Succeeded++
		return settled
	case last.State == structs.AllocCancelled || again && job.Stopping:
		task.Cancelled++
		return settled
	case again:
		task.Again++
		return waitsAgain
	default:
		task.Failed++
		return failedForGood
	}
}

func before(a, b structs.Instance) bool {
	return cmp.Or(cmp.Compare(a.Task, b.Task), cmp.Compare(a.Index, b.Index)) < 0
}
