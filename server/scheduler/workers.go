package scheduler

import (
	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/lifecycle"
	"github.com/muster/muster/structs"
)

const (
	// minRunsPerWorker is about where a worker starts to pay for its copy of the
	// index. A run costs one search, however many instances it has.
	minRunsPerWorker = 16
	// minNodesPerWorker keeps the best node of a stripe nearly as good as the best
	// of all.
	minNodesPerWorker = 128
)

// propose has the workers plan the runs ahead of the applier. Each takes a share,
// on its own snapshot of the index, and sees only its own placements. Each also
// keeps to its own stripe of nodes: a best fit would send them all to the same few.
func (s *Scheduler) propose(runs []*run) {
	workers := min(len(s.workers), len(runs)/minRunsPerWorker, s.nodes.index.tree.Len()/minNodesPerWorker)
	if workers < 2 {
		return
	}
	for i, worker := range s.workers[:workers] {
		worker.index, worker.stripe = s.nodes.index.snapshot(), stripe{uint32(i), uint32(workers)}
	}
	s.parallel(workers, func(i int) {
		worker := s.workers[i]
		for _, r := range runs[i*len(runs)/workers : (i+1)*len(runs)/workers] {
			if r.shape.parts != nil {
				continue // a gang's racks cut across stripes
			}
			worker.begin(r)
			for _, d := range r.demands {
				proposal, found := worker.place(d.instance())
				if !found {
					break
				}
				r.proposals = append(r.proposals, proposal)
			}
			worker.end()
		}
		worker.index = nil
	})
}

// apply is the one serial step that defines the result. It takes a proposal that
// still fits, and otherwise places the instance itself; so workers can neither
// reorder the queue nor keep a job from running.
func (s *Scheduler) apply(view *fsm.State, r *run, plan *fsm.Plan) {
	placed := 0
	switch {
	case r.shape.asleep:
	case r.shape.parts != nil:
		for placed < len(r.demands) && s.applyGang(view, r.shape, r.demands[placed].from.job, plan) {
			placed++
		}
	default:
		s.applier.begin(r)
		for ; placed < len(r.demands); placed++ {
			placement, found := s.decide(r, placed)
			if !found {
				break
			}
			plan.Placements = append(plan.Placements, placement)
		}
		s.applier.end()
		s.stats.Placed += placed
	}
	s.queue.settle(r, placed)
}

// applyGang tries a gang on a snapshot, so that one that fails leaves no trace.
func (s *Scheduler) applyGang(view *fsm.State, gang *shape, job structs.JobID, plan *fsm.Plan) bool {
	members, found := s.trial.placeGang(s.nodes, gang, job, gangAvoids(view, job))
	if !found {
		return false
	}
	for i := range members {
		s.applier.hold(&members[i], s.nodes.entries[members[i].Node])
	}
	s.applier.close()
	plan.Gangs = append(plan.Gangs, members)
	s.stats.Placed += len(members)
	return true
}

// gangAvoids names the node that let a gang down last time, if one did.
func gangAvoids(view *fsm.State, job structs.JobID) structs.NodeID {
	if cause := view.Job(job).Gang.Cause; cause != nil {
		return lifecycle.Avoid(view.Attempt(cause.Instance, cause.Attempt))
	}
	return 0
}

func (s *Scheduler) decide(r *run, i int) (fsm.Placement, bool) {
	if i < len(r.proposals) {
		s.stats.Proposed++
		proposal := r.proposals[i]
		if s.applier.accept(&proposal, s.nodes.entries[proposal.Node]) {
			return proposal, true
		}
		s.stats.Conflicts++
	}
	return s.applier.place(r.demands[i].instance())
}
