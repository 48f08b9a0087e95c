package scheduler

import (
	"slices"

	"github.com/tidwall/btree"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/scheduler/fair"
	"github.com/muster/muster/server/scheduler/fit"
	"github.com/muster/muster/structs"
)

// maxPreemptions keeps one plan small. The rest follow in the next.
const maxPreemptions = 1024

// preempt makes room for demands that are stuck and have a right to it: by their queue's
// guarantee, by priority within a queue that allows that, or because the headroom that is kept
// for them is in use on notice.
func (s *Scheduler) preempt() {
	if !s.preempting.begin(s.now) || !s.queue.accounts.Contests() && (!s.noticeGiven || len(s.queue.limited) == 0) {
		return
	}
	claimants := s.queue.stuck(func(b *bucket) bool {
		return (b.account.MayPreempt(b.shape.need) || s.servesNotice(b)) && s.couldEverFit(b.shape)
	})
	reserved := slices.DeleteFunc(s.reservations(), func(c *claim) bool { return !c.account.MayPreempt(c.shape.need) })
	s.preempting.looked(len(s.queue.asleep))
	if len(claimants)+len(reserved) == 0 {
		return
	}
	ev := s.newEviction()
	defer ev.close()
	for _, e := range s.nodes.entries {
		if e.ledger != nil {
			ev.on(e.id) // so that accounts are without what is leaving
		}
	}
	for _, c := range reserved {
		if slices.Contains(s.claims.all, c) { // an earlier one may have overruled it
			s.nodes.classify(c.shape)
			demand := fair.Demand{Rank: fair.Rank{Priority: c.priority}, Need: c.shape.need}
			(&auction{eviction: ev, request: c.request, demand: demand, own: c, offers: map[*fit.Shape]*btree.BTreeG[offer]{}}).win()
			s.preempting.looked(len(s.nodes.entries) + len(ev.byAlloc))
		}
	}
	halted := map[*fair.Account]bool{} // queues in strict order, whose head has failed
	for _, b := range claimants {
		a := auction{eviction: ev, offers: map[*fit.Shape]*btree.BTreeG[offer]{}}
		for !halted[b.account.Parent] && b.tasks.Len() > 0 && len(s.plan.Preemptions) < maxPreemptions {
			first, _ := b.tasks.Min()
			a.request, a.demand, a.notice = first.head().request(), b.demand(), s.servesNotice(b)
			if !b.account.MayPreempt(b.shape.need) && !a.notice || !a.win() {
				halted[b.account.Parent] = !*b.account.Queue.Backfill
				break
			}
			s.queue.withdraw(a.id(), a.first.Index)
		}
		s.preempting.looked(len(s.nodes.entries) + len(ev.byAlloc))
	}
}

// servesNotice reports whether a bucket's first task is the one that headroom is kept for.
func (s *Scheduler) servesNotice(b *bucket) bool {
	_, limited := s.queue.limited[b]
	first, _ := b.tasks.Min()
	return s.noticeGiven && limited && b.account.Claims(first.Rank)
}

// auction finds the cheapest victims for one bucket's demands, one after another.
type auction struct {
	*eviction
	request
	demand fair.Demand
	own    *claim // the request's reservation, if it has one
	notice bool   // work on notice under the same limit may be a victim
	// offers has, for each part, the nodes by what a place there cost when last asked. That
	// only rises, so just the cheapest need be asked again.
	offers map[*fit.Shape]*btree.BTreeG[offer]

	members []fsm.Placement
	placed  map[taskOnNode]int // counts members
	victims []*victim
}

type offer struct {
	cost float64
	node structs.NodeID
}

// win holds places for the request, or else leaves everything as it was.
func (a *auction) win() bool {
	a.members, a.placed, a.victims = nil, map[taskOnNode]int{}, nil
	if _, waits := a.view.Waits(a.first); (waits || a.first.Task == wholeGang) && a.placeAll() && a.makeHeadroom() {
		if a.own != nil {
			a.dropClaim(a.own)
		}
		a.hold(a.request, inGangOrder(a.members), a.victims)
		return true
	}
	for i := range a.members {
		a.future(a.members[i].Node).Release(&a.members[i].Grant)
	}
	for _, v := range a.victims {
		a.spare(v)
	}
	return false
}

func (a *auction) placeAll() bool {
	parts, _ := a.withinModelLimits(a.account, a.least())
	for _, p := range parts {
		for index := p.first; index < p.first+p.count; index++ {
			node, victims, found := a.cheapest(p)
			if !found {
				return false
			}
			for _, v := range victims {
				a.take(v, p)
			}
			future := a.future(node)
			grant, _ := p.Pick(p.Match(future.Node), future)
			future.Hold(&grant)
			a.placed[taskOnNode{p.Shape, node}]++
			a.members = append(a.members, fsm.Placement{Instance: structs.Instance{Job: a.first.Job, Task: p.task, Index: index}, Node: node, Grant: grant})
			a.offers[p.Shape].Set(offer{0, node})
		}
	}
	return true
}

// take evicts a victim. A gang frees other nodes too, which are then worth asking again.
func (a *auction) take(v *victim, p part) {
	a.evict(v)
	a.victims = append(a.victims, v)
	for _, alloc := range v.allocs {
		a.offers[p.Shape].Set(offer{0, alloc.Node})
	}
}

func (a *auction) cheapest(p part) (structs.NodeID, []*victim, bool) {
	offers := a.offers[p.Shape]
	if offers == nil {
		offers = newTree(func(x, y offer) bool { return x.cost < y.cost || x.cost == y.cost && x.node < y.node })
		for _, e := range a.nodes.entries {
			if e.ledger != nil {
				offers.Set(offer{0, e.id})
			}
		}
		a.offers[p.Shape] = offers
	}
	for offers.Len() > 0 {
		asked, _ := offers.PopMin()
		victims, cost, possible := a.price(p, asked.node)
		if possible && cost <= asked.cost {
			return asked.node, victims, true
		}
		if possible {
			offers.Set(offer{cost, asked.node})
		}
	}
	return 0, nil, false
}

// price finds victims that make room on a node for one member, none of which could be spared.
func (a *auction) price(p part, id structs.NodeID) (victims []*victim, cost float64, possible bool) {
	if !a.mayUse(p, id) {
		return nil, 0, false
	}
	future := a.future(id)
	match := p.Match(future.Node)
	hasRoom := func() bool { return p.Check(match, future) == fit.Fits }
	var tried []*victim
	for _, v := range a.on(id) {
		if hasRoom() || match.Refusal != fit.Fits {
			break
		}
		if !v.evicted && a.mayEvict(v) {
			a.shift(v, id, true)
			tried = append(tried, v)
		}
	}
	possible = hasRoom()
	for _, v := range slices.Backward(tried) {
		if a.shift(v, id, false); possible && !hasRoom() {
			a.shift(v, id, true)
			victims, cost = append(victims, v), cost+v.cost
		}
	}
	for _, v := range victims {
		a.shift(v, id, false)
	}
	return victims, cost, possible
}

func (a *auction) mayEvict(v *victim) bool {
	onNotice := a.notice && !slices.ContainsFunc(v.allocs, func(alloc *structs.Allocation) bool { return !alloc.OnNotice })
	return onNotice && a.account.SharesClaim(v.owner) || a.account.Outranks(a.demand, v.owner, v.work)
}

// mayUse rules out a node for what no victim would mend.
func (a *auction) mayUse(p part, id structs.NodeID) bool {
	e := a.nodes.entries[id]
	if !e.ledger.Node.Open() || !p.classes[e.class] {
		return false
	}
	siblings := 0
	for _, c := range a.claims.byNode[id] {
		if c == a.own {
			continue
		}
		if !c.hold && !a.account.Outranks(a.demand, c.account, fair.Demand{Rank: fair.Rank{Priority: c.priority}, Need: c.promised.Amounts}) {
			return false
		}
		if c.id() == a.id() {
			siblings++
		}
	}
	if p.perNode == 0 {
		return true
	}
	return siblings+a.placed[taskOnNode{p.Shape, id}]+a.applier.instances(p.shape, id) < p.perNode
}

// makeHeadroom takes more victims, anywhere, while a limit is in the way.
func (a *auction) makeHeadroom() bool {
	wanted := a.holdings(a.members)
	for {
		binding, _ := a.account.Refuses(wanted)
		if binding == nil {
			return true
		}
		var best *victim
		for _, e := range a.nodes.entries {
			for _, v := range a.byNode[e.id] {
				if !v.evicted && v.owner.Under(binding) && (best == nil || v.cost < best.cost) && a.mayEvict(v) {
					best = v
				}
			}
		}
		if best == nil {
			return false
		}
		a.evict(best)
		a.victims = append(a.victims, best)
	}
}
