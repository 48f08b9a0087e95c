package sim

import (
	"reflect"
	"slices"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

// oracle knows what really happened on every machine, and holds the cluster to its
// promises.
type oracle struct {
	w     *world
	runs  map[structs.AllocID]*truth
	live  []*truth
	moved bool // a run has changed since checkMachines
	// lastWork is when an allocation last changed, that of a helper apart.
	lastWork structs.Uptime
	// reasons counts outcomes, to show that the simulation reaches them all.
	reasons map[structs.Reason]int
}

type truth struct {
	node     *node
	instance structs.Instance
	agent.Run
}

func newOracle(w *world) oracle {
	return oracle{w: w, runs: map[structs.AllocID]*truth{}, reasons: map[structs.Reason]int{}}
}

func (o *oracle) ordered(n *node, orders *agent.Orders) {
	for _, launch := range orders.Start {
		if o.runs[launch.ID] != nil {
			o.w.fail("allocation %d is started a second time", launch.ID)
		}
		run := &truth{node: n, instance: launch.Instance}
		o.runs[launch.ID], o.live = run, append(o.live, run)
	}
}

func (o *oracle) saw(n *node, runs []agent.Run) {
	for _, run := range runs {
		o.w.tell("%s: allocation %d: frozen %v, end %+v", n.profile.Name, run.Key.Alloc, run.Frozen, run.End)
		o.runs[run.Key.Alloc].Run, o.moved = run, true
	}
}

// checkMachines finds any resource in use twice, and any instance running twice.
func (o *oracle) checkMachines() {
	if !o.moved {
		return
	}
	o.moved = false
	o.live = slices.DeleteFunc(o.live, func(run *truth) bool { return run.End != nil })
	for i, a := range o.live {
		shares := map[structs.GPUID]structs.MilliGPU{}
		for _, b := range o.live[i:] {
			if a != b && a.instance == b.instance && !a.Frozen && !b.Frozen {
				o.w.fail("allocations %d and %d of %+v run at once", a.Key.Alloc, b.Key.Alloc, a.instance)
			}
			if a.node == b.node {
				o.checkSharing(a, b, shares)
			}
		}
	}
}

func (o *oracle) checkSharing(a, b *truth, shares map[structs.GPUID]structs.MilliGPU) {
	clash := a != b && (a.Grant.Exclusive || b.Grant.Exclusive || a.Grant.CPUs.Common(b.Grant.CPUs) > 0 ||
		slices.ContainsFunc(a.Grant.Ports, func(port int) bool { return slices.Contains(b.Grant.Ports, port) }))
	for _, gpu := range b.Grant.GPUs {
		shares[gpu.ID] += gpu.Share
		clash = clash || shares[gpu.ID] > structs.WholeGPU
	}
	if clash {
		o.w.fail("allocations %d and %d hold the same resources of %s", a.Key.Alloc, b.Key.Alloc, a.node.profile.Name)
	}
}

// checkCommit recounts the state, and compares each change with the truth.
func (o *oracle) checkCommit(before, after *fsm.State, changes *fsm.Changes) {
	if problems := after.Recount(); len(problems) > 0 {
		o.w.fail("the recount differs: %q", problems)
	}
	for _, id := range changes.Jobs {
		if old := before.Job(id); old != nil && old.State.Final() && !reflect.DeepEqual(old, after.Job(id)) {
			o.w.fail("job %d changed after it was final", id)
		}
		o.checkJob(after, after.Job(id))
	}
	for _, alloc := range changes.Allocations {
		o.w.tell("committed: allocation %d of %+v on node %d is %v", alloc.ID, alloc.Instance, alloc.Node, alloc.State)
		if old := before.Attempt(alloc.Instance, alloc.Attempt); old != nil && (old.State.Final() || old.State > alloc.State) {
			o.w.fail("allocation %d went from %v to %v", alloc.ID, old.State, alloc.State)
		}
		if !after.Job(alloc.Job).Spec.Tasks[alloc.Task].Helper {
			o.lastWork = o.w.now
		}
		if alloc.State.Final() {
			o.checkOutcome(after, alloc)
		} else if alloc.State == structs.AllocStarting {
			o.checkPlacement(after, alloc)
		}
	}
}

// checkJob holds a job to what its spec declares.
func (o *oracle) checkJob(state *fsm.State, job *structs.Job) {
	spec := job.Spec
	if spec.MaxParallel > 0 && job.Live() > spec.MaxParallel {
		o.w.fail("job %d is above its max_parallel", job.ID)
	}
	for alloc := range state.Allocations(job.ID) {
		if job.State.Final() && !alloc.State.Final() {
			o.w.fail("job %d is final before allocation %d", job.ID, alloc.ID)
		}
		if slices.ContainsFunc(spec.After, func(id structs.JobID) bool { return state.Job(id).State != structs.JobSucceeded }) {
			o.w.fail("job %d ran before those that it was to run after had succeeded", job.ID)
		}
	}
	for i, task := range job.Tasks {
		if spec.IsMember(i) && !job.Closed() && !job.Gang.Waits() && !job.Gang.Collapsing &&
			task.Starting+task.Running+task.Succeeded < spec.Tasks[i].Quorum() {
			o.w.fail("job %d goes on with part of its gang: %+v", job.ID, task)
		}
	}
	if leader, led := spec.Leader(job.ID); led && job.State.Final() && !job.Stopping {
		if last := state.Attempt(leader, 0); (last != nil && last.State == structs.AllocSucceeded) != (job.State == structs.JobSucceeded) {
			o.w.fail("job %d is %v, and its leader %+v", job.ID, job.State, last)
		}
	}
	if job.State == structs.JobFailed && (job.Failure == nil || job.Failure.Outcome.State.Interrupted() && *spec.Requeue) {
		o.w.fail("job %d failed for %+v", job.ID, job.Failure)
	}
}

func (o *oracle) checkPlacement(state *fsm.State, alloc *structs.Allocation) {
	job := state.Job(alloc.Job)
	task, grant := &job.Spec.Tasks[alloc.Task], &alloc.Grant
	var gpus structs.MilliGPU
	for _, gpu := range grant.GPUs {
		gpus += gpu.Share
	}
	if grant.CPUAmount() < task.CPUs || grant.TotalMemory() < task.Memory || gpus != task.GPUs || len(grant.Ports) != len(task.Ports) {
		o.w.fail("allocation %d has %+v for %+v", alloc.ID, grant, task)
	}
	if task.PerNode > 0 && siblings(state, alloc.Node, alloc.Instance) > task.PerNode {
		o.w.fail("allocation %d is above its per_node", alloc.ID)
	}
}

func siblings(state *fsm.State, node structs.NodeID, in structs.Instance) (count int) {
	for other := range state.Live(node) {
		if other.Job == in.Job && other.Task == in.Task {
			count++
		}
	}
	return count
}

func (o *oracle) checkOutcome(state *fsm.State, alloc *structs.Allocation) {
	outcome, run := alloc.Outcome, o.runs[alloc.ID]
	o.reasons[outcome.Reason]++
	spec := state.Job(alloc.Job).Spec
	var wrong string
	switch {
	case outcome.Reason == structs.ReasonNodeLost:
		name := state.Ledger(alloc.Node).Node.Name
		if !o.w.nodes[slices.IndexFunc(o.w.nodes, func(n *node) bool { return n.profile.Name == name })].troubled {
			wrong = "nothing worse than a restart happened to its node"
		} else if run != nil && run.End == nil && !run.Frozen {
			wrong = "it still runs"
		}
	case run == nil:
		if alloc.Stop != outcome.Reason {
			wrong = "it never ran"
		}
	case run.End == nil:
		wrong = "it has not ended"
	case !reflect.DeepEqual(run.End.ExitCode, outcome.ExitCode):
		wrong = "it had another exit code"
	case (alloc.State == structs.AllocSucceeded) != (run.End.Reason == structs.ReasonExit && *run.End.ExitCode == 0):
		wrong = "only an exit of its own with code 0 is a success"
	case alloc.State == structs.AllocFailed && run.End.Reason.State() != structs.AllocFailed:
		wrong = "it is blamed for an interruption"
	case outcome.Reason == structs.ReasonTimeLimit && run.End.Uptime.Sub(run.Began)-run.FrozenFor < spec.TimeLimit:
		wrong = "it had time left"
	}
	if wrong != "" {
		o.w.fail("allocation %d ended as %+v, but %s: %+v", alloc.ID, outcome, wrong, run)
	}
}
