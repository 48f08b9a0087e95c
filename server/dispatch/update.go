package dispatch

import (
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

func (c *Core) fullUpdate(id structs.NodeID) *wire.Update {
	u := update{Update: wire.Update{Full: true}}
	for alloc := range c.state.Live(id) {
		u.add(c.state, alloc)
	}
	return &u.Update
}

// updates gathers one update for each node.
type updates struct {
	byNode  map[structs.NodeID]*update
	inOrder []*update
}

type update struct {
	wire.Update
	node structs.NodeID
}

func (us *updates) of(id structs.NodeID) *update {
	u := us.byNode[id]
	if u == nil {
		if us.byNode == nil {
			us.byNode = map[structs.NodeID]*update{}
		}
		u = &update{node: id}
		us.byNode[id], us.inOrder = u, append(us.inOrder, u)
	}
	return u
}

func (u *update) add(state *fsm.State, alloc *structs.Allocation) {
	// The state may be ahead of alloc, and its job already in another round.
	if state.LiveAllocation(alloc.Node, alloc.ID) == nil {
		u.Removed = append(u.Removed, alloc.ID)
		return
	}
	job := state.Job(alloc.Job)
	if !slices.ContainsFunc(u.Jobs, func(sent wire.Job) bool { return sent.ID == job.ID }) {
		u.Jobs = append(u.Jobs, describe(state, job))
	}
	u.Assigned = append(u.Assigned, wire.Assignment{
		ID: alloc.ID, Instance: alloc.Instance, Attempt: alloc.Attempt, Count: job.Tasks[alloc.Task].Count,
		Grant: alloc.Grant, Started: alloc.Started != 0, Stop: alloc.Stop,
	})
}

func describe(state *fsm.State, job *structs.Job) wire.Job {
	described := wire.Job{ID: job.ID, Account: job.Account, Spec: job.Spec, Output: state.Cluster().Output(job)}
	if job.Gang != nil {
		described.Round, described.Members = job.Gang.Round, job.Gang.Members
	}
	if in, led := job.Spec.Leader(job.ID); led {
		if leader := state.Attempt(in, 0); leader != nil {
			described.Leader = new(structs.NewMember(leader, state.Ledger(leader.Node).Node))
		}
	}
	return described
}
