package scheduler

import (
	"cmp"
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/scheduler/fair"
	"github.com/muster/muster/structs"
)

// victim is the least that can be preempted: one allocation, or a whole gang.
type victim struct {
	allocs []*structs.Allocation
	owner  *fair.Account
	work   fair.Demand
	held   structs.Holdings
	cost   float64
	// evicted says that it is counted as gone, in the futures of all its nodes.
	evicted bool
}

// eviction is a scratch copy of the cluster as it will be once what is stopping has gone,
// on which victims can be tried. It looks at a node or a job only when asked to.
type eviction struct {
	*Scheduler
	futures map[structs.NodeID]*structs.Ledger
	byNode  map[structs.NodeID][]*victim
	byAlloc map[structs.AllocID]*victim
	// discounts were taken off accounts for work that is going, until close.
	discounts []*victim
}

func (s *Scheduler) newEviction() *eviction {
	return &eviction{
		Scheduler: s, futures: map[structs.NodeID]*structs.Ledger{},
		byNode: map[structs.NodeID][]*victim{}, byAlloc: map[structs.AllocID]*victim{},
	}
}

func (ev *eviction) close() {
	for _, v := range ev.discounts {
		v.owner.Promise(v.held, 1)
	}
}

func (ev *eviction) future(id structs.NodeID) *structs.Ledger {
	if ev.futures[id] == nil {
		holds := slices.DeleteFunc(slices.Clone(ev.claims.byNode[id]), func(c *claim) bool { return !c.hold })
		ev.futures[id] = ev.Scheduler.future(id, holds)
	}
	return ev.futures[id]
}

// on lists the victims with anything on a node, cheapest first.
func (ev *eviction) on(id structs.NodeID) []*victim {
	victims, known := ev.byNode[id]
	if known {
		return victims
	}
	for alloc := range ev.view.Live(id) {
		job := ev.view.Job(alloc.Job)
		switch {
		case ev.isLeaving(alloc):
			v := ev.newVictim(job, alloc)
			v.owner.Promise(v.held, -1)
			ev.discounts = append(ev.discounts, v)
			continue
		case ev.byAlloc[alloc.ID] != nil:
		case job.Spec.IsMember(alloc.Task):
			ev.divideGang(job)
		default:
			ev.newVictim(job, alloc)
		}
		if v := ev.byAlloc[alloc.ID]; !slices.Contains(victims, v) {
			victims = append(victims, v)
		}
	}
	slices.SortStableFunc(victims, cheaper)
	ev.byNode[id] = victims
	return victims
}

func cheaper(a, b *victim) int { return cmp.Compare(a.cost, b.cost) }

// divideGang makes a victim of each elastic member above the minimum, and one of the rest.
func (ev *eviction) divideGang(job *structs.Job) {
	var core []*structs.Allocation
	sound := make([]int, len(job.Tasks))
	for alloc := range ev.view.Allocations(job.ID) {
		if alloc.State.Final() || ev.isLeaving(alloc) || !job.Spec.IsMember(alloc.Task) {
			continue
		}
		if sound[alloc.Task]++; sound[alloc.Task] > job.Spec.Tasks[alloc.Task].Quorum() {
			ev.newVictim(job, alloc)
		} else {
			core = append(core, alloc)
		}
	}
	ev.newVictim(job, core...)
}

// newVictim prices allocations by the work that would be lost: their share of the cluster,
// times how long they have run. A restart costs something even if that is no time at all.
func (ev *eviction) newVictim(job *structs.Job, allocs ...*structs.Allocation) *victim {
	const restart = structs.Minute
	v := &victim{allocs: allocs, owner: ev.queue.accountOf(job)}
	capacity := ev.nodes.capacity.Vector()
	for _, alloc := range allocs {
		ev.byAlloc[alloc.ID], v.held = v, v.held.Plus(alloc.Holdings(), 1)
		var size float64
		for r, amount := range alloc.Grant.Amounts().Vector() {
			size = max(size, float64(amount)/float64(max(capacity[r], 1)))
		}
		v.cost += size * (max(ev.now.Sub(alloc.Created), 0) + restart).Std().Seconds()
	}
	if !*job.Spec.Requeue {
		v.cost *= 1000 // it would fail, and not only start again
	}
	v.work = fair.Demand{Rank: fair.Rank{Priority: *job.Spec.Priority}, Need: v.held.Amounts}
	return v
}

// shift takes a victim's allocations on one node, or on all for zero, out of the futures or
// back into them.
func (ev *eviction) shift(v *victim, only structs.NodeID, out bool) {
	for _, alloc := range v.allocs {
		switch {
		case only != 0 && alloc.Node != only:
		case out:
			ev.future(alloc.Node).Release(&alloc.Grant)
		default:
			ev.future(alloc.Node).Hold(&alloc.Grant)
		}
	}
	if out {
		v.owner.Promise(v.held, -1)
	} else {
		v.owner.Promise(v.held, 1)
	}
}

func (ev *eviction) evict(v *victim) { ev.shift(v, 0, true); v.evicted = true }
func (ev *eviction) spare(v *victim) { ev.shift(v, 0, false); v.evicted = false }

// hold spares each victim that turns out not to be needed, the costliest first, and adds the
// preemption of the rest to the plan. The members are already in the futures.
func (ev *eviction) hold(r request, members []fsm.Placement, victims []*victim) {
	c := &claim{request: r, members: members, hold: true}
	preemption := fsm.Preemption{Hold: fsm.Hold{Gang: r.first.Task == wholeGang, Members: members}}
	wanted := ev.holdings(members)
	slices.SortStableFunc(victims, cheaper)
	for _, v := range slices.Backward(victims) {
		if ev.couldStay(v) {
			ev.spare(v)
			if binding, _ := r.account.Refuses(wanted); binding == nil {
				continue
			}
			ev.evict(v)
		}
		ev.discounts = append(ev.discounts, v)
		for _, alloc := range v.allocs {
			ev.stopped[alloc.ID] = true
			preemption.Victims = append(preemption.Victims, fsm.Victim{Node: alloc.Node, ID: alloc.ID})
		}
	}
	for _, id := range nodesOf(members) {
		if there := ev.claims.byNode[id]; len(there) > 0 && !there[0].hold {
			overruled := there[0]
			ev.dropClaim(overruled)
			ev.requeue(overruled)
		}
	}
	ev.addClaim(c)
	ev.plan.Preemptions = append(ev.plan.Preemptions, preemption)
}

// couldStay reports whether all that an evicted victim holds is still free in the futures.
func (ev *eviction) couldStay(v *victim) bool {
	back := 0
	for _, alloc := range v.allocs {
		if !ev.future(alloc.Node).Admits(&alloc.Grant) {
			break
		}
		ev.future(alloc.Node).Hold(&alloc.Grant)
		back++
	}
	for _, alloc := range v.allocs[:back] {
		ev.future(alloc.Node).Release(&alloc.Grant)
	}
	return back == len(v.allocs)
}
