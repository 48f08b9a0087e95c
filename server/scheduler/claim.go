package scheduler

import (
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/lifecycle"
	"github.com/muster/muster/structs"
)

// claim is exact places, on nodes that are still busy, set aside for one request. A
// reservation waits for the work there to end; a hold has had it stopped.
//
// The index shows a claimed node fenced: with only what is free both now and once the claim
// has started. So ordinary placement respects every claim without knowing of any.
type claim struct {
	request
	priority int
	members  []fsm.Placement
	promised structs.Holdings

	hold    bool
	leaving map[structs.AllocID]bool // what a reservation waits for
	at      structs.Time             // when a reservation's places will be free; never if that is unknown
}

// count enters a claim in its account. A hold is as good as held. A reservation only keeps
// headroom, which others may use on notice, and takes nothing from a guarantee.
func (c *claim) count(n int) {
	if c.hold {
		c.account.Promise(c.promised, n)
	} else {
		c.account.Reserve(c.promised.Amounts, n)
	}
}

const never = structs.Time(1<<63 - 1)

type claims struct {
	all    []*claim // oldest first
	byJob  map[structs.JobID][]*claim
	byNode map[structs.NodeID][]*claim
	// behind has the true ledgers of the fenced nodes.
	behind map[structs.NodeID]*structs.Ledger
}

// nodesOf lists the nodes of some placements, each once.
func nodesOf(members []fsm.Placement) []structs.NodeID {
	ids := make([]structs.NodeID, len(members))
	for i := range members {
		ids[i] = members[i].Node
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// addClaim sets places aside, and takes the request out of the queue.
func (s *Scheduler) addClaim(c *claim) {
	cs := &s.claims
	if cs.all == nil {
		cs.byJob, cs.byNode, cs.behind = map[structs.JobID][]*claim{}, map[structs.NodeID][]*claim{}, map[structs.NodeID]*structs.Ledger{}
	}
	cs.all, cs.byJob[c.first.Job] = append(cs.all, c), append(cs.byJob[c.first.Job], c)
	c.priority, c.promised = *s.view.Job(c.first.Job).Spec.Priority, s.holdings(c.members)
	c.count(1)
	for _, id := range nodesOf(c.members) {
		ledger := s.ledger(id)
		cs.byNode[id] = append(cs.byNode[id], c)
		s.setLedger(ledger)
	}
}

// dropClaim frees a claim's places. Its request stays out of the queue.
func (s *Scheduler) dropClaim(c *claim) {
	cs, isIt := &s.claims, func(other *claim) bool { return other == c }
	cs.all = slices.DeleteFunc(cs.all, isIt)
	if cs.byJob[c.first.Job] = slices.DeleteFunc(cs.byJob[c.first.Job], isIt); len(cs.byJob[c.first.Job]) == 0 {
		delete(cs.byJob, c.first.Job)
	}
	c.count(-1)
	for _, id := range nodesOf(c.members) {
		if cs.byNode[id] = slices.DeleteFunc(cs.byNode[id], isIt); len(cs.byNode[id]) == 0 {
			delete(cs.byNode, id)
		}
		s.setLedger(s.ledger(id))
	}
	s.reserving.want(s.now)
}

// requeue puts the request of a claim that has been dropped back in the queue.
func (s *Scheduler) requeue(c *claim) {
	job := s.view.Job(c.first.Job)
	w := s.queue.entry(job, c.first.Task)
	if previous, _ := s.view.Waits(c.first); previous != nil {
		w.again = w.again.With(c.first.Index)
	} else {
		w.fresh = w.fresh.With(c.first.Index)
	}
	w.useRoom(-1)
	s.queue.set(job, c.first.Task, w.fresh, w.again, w.room)
}

// recallHolds takes over the holds of an earlier leader.
func (s *Scheduler) recallHolds() {
	for hold := range s.view.Holds() {
		first, job := hold.First(), s.view.Job(hold.First().Job)
		if hold.Gang {
			first.Task = wholeGang
		}
		s.addClaim(&claim{request: s.requestOf(job, first), members: hold.Members, hold: true})
	}
}

// checkClaims drops the claims of a job that no longer wants them, before it is synced.
func (s *Scheduler) checkClaims(job *structs.Job) {
	for _, c := range slices.Clone(s.claims.byJob[job.ID]) {
		c.priority = *job.Spec.Priority
		want := lifecycle.Wants(job, s.now)
		wanted := want.Gang
		if c.first.Task != wholeGang {
			_, waits := s.view.Waits(c.first)
			wanted = waits && want.Alone(c.first.Task)
		}
		if !wanted || c.hold && !s.view.IsHeld(c.members[0].Instance) {
			s.dropClaim(c)
			s.queue.retry(s.view, c.first)
			if c.hold {
				s.abandoned = append(s.abandoned, c.members[0].Instance)
			}
		}
	}
}

// startClaimants goes before the queue's own turn.
func (s *Scheduler) startClaimants() {
	s.plan.Abandoned, s.abandoned = slices.DeleteFunc(s.abandoned, func(first structs.Instance) bool { return !s.view.IsHeld(first) }), nil
	for _, c := range slices.Clone(s.claims.all) {
		if c.hold {
			s.startHolder(c)
		} else {
			s.revise(c)
		}
	}
}

func (s *Scheduler) startHolder(c *claim) {
	free, hopeless := true, false
	ledgers := map[structs.NodeID]*structs.Ledger{}
	for i := range c.members {
		id, grant := c.members[i].Node, &c.members[i].Grant
		if ledgers[id] == nil {
			ledgers[id] = s.ledger(id).Clone()
		}
		if !ledgers[id].Node.Open() || !ledgers[id].Admits(grant) {
			free, hopeless = false, hopeless || !ledgers[id].Node.Open() || !s.hasLeavers(id)
		}
		ledgers[id].Hold(grant)
	}
	switch binding, _ := c.account.RefusesPromised(c.promised); {
	case hopeless:
		s.dropClaim(c)
		s.requeue(c)
		s.plan.Abandoned = append(s.plan.Abandoned, c.members[0].Instance)
	case free && binding == nil:
		s.dropClaim(c)
		s.start(c.request, c.members)
	}
}

func (s *Scheduler) hasLeavers(id structs.NodeID) bool {
	for alloc := range s.view.Live(id) {
		if s.isLeaving(alloc) {
			return true
		}
	}
	return false
}
