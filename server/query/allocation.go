package query

import (
	"slices"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// Position is a place in the list of a job's allocations. The zero value is its
// start.
type Position struct{ Task, Index, Attempt int }

// AllocationFilter narrows a job's allocations. The zero value leaves nothing out.
type AllocationFilter struct {
	Task, Index *int
	States      []structs.AllocState // any of these
}

// Accepts reports whether an allocation passes the filter.
func (f AllocationFilter) Accepts(alloc *structs.Allocation) bool {
	return (f.Task == nil || *f.Task == alloc.Task) && (f.Index == nil || *f.Index == alloc.Index) &&
		(len(f.States) == 0 || slices.Contains(f.States, alloc.State))
}

// Allocations returns a page of a job's attempts, in order of task, index and
// attempt. After the last page, next is nil.
func (r Reader) Allocations(job *structs.Job, filter AllocationFilter, from Position, limit int) (allocations []view.Allocation, next *Position) {
	records := r.State.AllocationsFrom(structs.Instance{Job: job.ID, Task: from.Task, Index: from.Index}, from.Attempt)
	allocations, following := page(records, limit, filter.Accepts,
		func(alloc *structs.Allocation) view.Allocation { return r.Allocation(job, alloc) })
	if following != nil {
		next = &Position{following.Task, following.Index, following.Attempt}
	}
	return allocations, next
}

// FindTask finds the position of a job's task. With no name, it is the first.
func FindTask(job *structs.Job, name string) (int, error) {
	position := job.Spec.TaskPosition(name)
	if position < 0 && name != "" {
		return 0, notFound("job %d has no task %q", job.ID, name)
	}
	return max(position, 0), nil
}

// FindInstance finds an instance of a job. With no task's name, it is of the first.
func FindInstance(job *structs.Job, task string, index int) (structs.Instance, error) {
	position, err := FindTask(job, task)
	if err != nil {
		return structs.Instance{}, err
	}
	instance := structs.Instance{Job: job.ID, Task: position, Index: index}
	if indexes := job.Spec.Tasks[position].Instances(); !indexes.Contains(index) {
		return instance, notFound("task %s of job %d has no index %d: its indexes are %v",
			job.Spec.Tasks[instance.Task].Name, job.ID, index, indexes)
	}
	return instance, nil
}

// Allocation shows one of a job's allocations.
func (r Reader) Allocation(job *structs.Job, alloc *structs.Allocation) view.Allocation {
	task, grant, ledger := &job.Spec.Tasks[alloc.Task], &alloc.Grant, r.State.Ledger(alloc.Node)
	shown := view.Allocation{
		Job: job.ID, Task: task.Name, Index: alloc.Index, Attempt: alloc.Attempt, Node: ledger.Node.Name,
		State: alloc.State, Reason: alloc.Stop,
		CPUs: grant.CPUs, CPUShare: grant.Share, NUMA: grant.NUMA(), MemoryBytes: int64(grant.TotalMemory()), GPUs: orEmpty(grant.GPUs),
		Created: alloc.Created.UTC(), Started: alloc.Started.UTC(), OnNotice: alloc.OnNotice,
	}
	if len(task.Grid) > 0 {
		shown.Grid = task.Grid.At(alloc.Index)
	}
	if alloc.State.Interrupted() {
		_, waits := r.State.Waits(alloc.Instance)
		shown.Requeued = waits || r.State.Attempt(alloc.Instance, alloc.Attempt+1) != nil
	}
	if len(grant.Ports) > 0 {
		shown.Ports = map[string]int{}
		for i, name := range task.PortNames() {
			shown.Ports[name] = grant.Ports[i]
		}
	}
	if outcome := alloc.Outcome; outcome != nil {
		shown.Reason, shown.ExitCode, shown.Message = outcome.Reason, outcome.ExitCode, outcome.Message
		shown.Finished, shown.Usage = outcome.At.UTC(), newUsage(outcome.Usage)
		return shown
	}
	if grant.Share > 0 {
		shown.CPUs = ledger.Pool
	}
	if usage, sampled := r.Usage(alloc.Node, alloc.ID); sampled {
		shown.Usage = newUsage(&usage)
	}
	return shown
}

func newUsage(usage *structs.Usage) *view.Usage {
	if usage == nil {
		return nil
	}
	return &view.Usage{
		CPUSeconds: usage.CPUTime.Std().Seconds(), MemoryBytes: int64(usage.Memory), MemoryPeakBytes: int64(usage.MemoryPeak),
		GPUUtilization: usage.GPUUtilization, GPUMemoryBytes: int64(usage.GPUMemory), GPUMemoryPeakBytes: int64(usage.GPUMemoryPeak),
		GPUJoules: usage.GPUJoules,
	}
}
