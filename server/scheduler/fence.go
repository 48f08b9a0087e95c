package scheduler

import (
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

// ledger is what is truly free on a node, with this plan's placements.
func (s *Scheduler) ledger(id structs.NodeID) *structs.Ledger {
	if behind := s.claims.behind[id]; behind != nil {
		return behind
	}
	if int(id) < len(s.nodes.entries) && s.nodes.entries[id].ledger != nil {
		return s.nodes.entries[id].ledger
	}
	return s.view.Ledger(id)
}

// setLedger takes in what is truly free on a node, and shows the index as much of it as no
// claim needs.
func (s *Scheduler) setLedger(ledger *structs.Ledger) {
	id := ledger.Node.ID
	if claims := s.claims.byNode[id]; len(claims) == 0 {
		delete(s.claims.behind, id)
	} else {
		s.claims.behind[id] = ledger
		ledger = freeInBoth(ledger, s.future(id, claims))
	}
	if s.nodes.sync(ledger) && ledger.Node.Open() {
		s.changed = append(s.changed, ledger)
	}
}

// holdBehindFence enters a placement in its node's true ledger, and reports whether the node
// is fenced, so that there is one.
func (cs *claims) holdBehindFence(p *fsm.Placement) bool {
	behind := cs.behind[p.Node]
	if behind != nil {
		cs.behind[p.Node] = behind.Clone()
		cs.behind[p.Node].Hold(&p.Grant)
	}
	return behind != nil
}

// refence brings the index up to date with the fenced nodes among some placements.
func (s *Scheduler) refence(members []fsm.Placement) {
	if len(s.claims.behind) == 0 {
		return
	}
	for _, id := range nodesOf(members) {
		if behind := s.claims.behind[id]; behind != nil {
			s.setLedger(behind)
		}
	}
}

func (s *Scheduler) isLeaving(alloc *structs.Allocation) bool {
	return alloc.State == structs.AllocStopping || s.stopped[alloc.ID]
}

// future is a node once what is stopping has gone, and some claims have started.
func (s *Scheduler) future(id structs.NodeID, claims []*claim) *structs.Ledger {
	future := s.ledger(id).Clone()
	for alloc := range s.view.Live(id) {
		if s.isLeaving(alloc) || slices.ContainsFunc(claims, func(c *claim) bool { return c.leaving[alloc.ID] }) {
			future.Release(&alloc.Grant)
		}
	}
	for _, c := range claims {
		for i := range c.members {
			if c.members[i].Node == id {
				future.Hold(&c.members[i].Grant)
			}
		}
	}
	return future
}

// freeInBoth changes later, and returns it.
func freeInBoth(now, later *structs.Ledger) *structs.Ledger {
	cpu := min(now.FreeCPU(), later.FreeCPU())
	later.Pool, later.Shared = later.Pool.Intersect(now.Pool), 0
	later.Shared = max(later.FreeCPU()-cpu, 0)
	for i, free := range now.Memory {
		later.Memory[i] = min(later.Memory[i], free)
	}
	for i, free := range now.GPUs {
		later.GPUs[i] = min(later.GPUs[i], free)
	}
	for port := range now.Ports.All() {
		later.Ports = later.Ports.With(port)
	}
	later.Allocations, later.Exclusive = max(later.Allocations, now.Allocations), later.Exclusive || now.Exclusive
	return later
}

// unfenced is the index with a reservation's nodes as they truly are.
func (s *Scheduler) unfenced(c *claim) *index {
	x := s.nodes.index.snapshot()
	for _, id := range nodesOf(c.members) {
		fenced := s.nodes.entries[id]
		x.replace(fenced, newEntry(fenced.class, s.ledger(id)))
	}
	return x
}
