package scheduler

import (
	"cmp"
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

// maxReservations bounds how much of a cluster can stand idle for jobs that wait. No two are
// for the same kind of node, since a reservation goes before any fair share.
const maxReservations = 8

// Reservation is capacity that is set aside for an instance, or a gang, that has waited.
type Reservation struct {
	Job     structs.JobID
	Members []fsm.Placement
	// At is when its places will be free at the latest, or zero if that is unknown.
	At      structs.Time
	Leaving map[structs.AllocID]bool // what it waits for
}

// Reservations lists those that stand. They are in no state, and a new leader makes its own.
func (s *Scheduler) Reservations() (all []Reservation) {
	for _, c := range s.reservations() {
		all = append(all, Reservation{Job: c.first.Job, Members: c.members, At: c.at % never, Leaving: c.leaving})
	}
	return all
}

func (s *Scheduler) reservations() []*claim {
	return slices.DeleteFunc(slices.Clone(s.claims.all), func(c *claim) bool { return c.hold })
}

// reserve sets capacity aside for the first demand in turn that has waited long enough, so
// that smaller jobs cannot take every slot that frees.
func (s *Scheduler) reserve() {
	if !s.reserving.begin(s.now) || len(s.queue.asleep) == 0 {
		return
	}
	standing := s.reservations()
	pool := s.unwantedNodes(standing)
	if len(pool) == 0 && !slices.ContainsFunc(standing, func(c *claim) bool { return c.priority < s.queue.topPriority }) {
		return
	}
	for _, b := range s.overdue(func(b *bucket) bool { return len(pool) > 0 || slices.ContainsFunc(standing, b.outranks) }) {
		if b.tasks.Len() == 0 || b.atLimit() || !s.couldEverFit(b.shape) {
			continue
		}
		if b.account.Yields(b.demand()) {
			s.reserving.want(s.now) // once that has had its turn
			return
		}
		rivals := slices.DeleteFunc(slices.Clone(standing), func(c *claim) bool {
			return !b.outranks(c) || !b.shape.wants(s.view.Ledger(c.members[0].Node).Node)
		})
		nodes := pool
		if len(rivals) > 0 {
			nodes = s.unwantedNodes(slices.DeleteFunc(slices.Clone(standing), func(c *claim) bool { return slices.Contains(rivals, c) }))
		}
		first, _ := b.tasks.Min()
		c := &claim{request: first.head().request()}
		if !s.findSoonest(c, nodes) {
			continue
		}
		s.queue.withdraw(c.id(), c.first.Index)
		for _, rival := range rivals {
			s.dropClaim(rival)
			s.requeue(rival)
		}
		s.settleReservation(c)
		standing = s.reservations()
		pool = s.unwantedNodes(standing)
	}
}

// overdue lists, in turn, the sleeping buckets that keep accepts and whose first task has
// waited for its queue's reserve_after. It sees to another look when the next will have.
func (s *Scheduler) overdue(keep func(*bucket) bool) []*bucket {
	s.reserving.looked(len(s.queue.asleep))
	return s.queue.stuck(func(b *bucket) bool {
		if !b.shape.asleep || !*b.account.Queue.Backfill || !keep(b) {
			return false
		}
		first, _ := b.tasks.Min()
		if due := first.overdueAt(); due > s.now {
			s.reserving.want(due)
			return false
		}
		return true
	})
}

// outranks reports whether a bucket's first task goes before a claim by priority.
func (b *bucket) outranks(c *claim) bool {
	sameOrder := b.account == c.account || b.account.Parent == c.account.Parent && b.account.Queue.Order == structs.OrderFIFO
	return sameOrder && b.tasks.Len() > 0 && b.demand().Priority > c.priority
}

func (s *Scheduler) outranksReservation(b *bucket) bool {
	return slices.ContainsFunc(s.reservations(), b.outranks)
}

// unwantedNodes lists the nodes that another reservation may be made on, beside some that
// stand: those with no hold, and of no use to any of them.
func (s *Scheduler) unwantedNodes(standing []*claim) (ids []structs.NodeID) {
	if len(standing) == maxReservations || slices.ContainsFunc(standing, s.wantsEveryNode) {
		return nil
	}
	s.reserving.looked(len(s.nodes.entries) * len(standing))
	for _, e := range s.nodes.entries {
		if e.ledger != nil && !slices.ContainsFunc(s.claims.byNode[e.id], func(c *claim) bool { return c.hold || slices.Contains(standing, c) }) &&
			!slices.ContainsFunc(standing, func(c *claim) bool { return c.shape.wants(e.ledger.Node) }) {
			ids = append(ids, e.id)
		}
	}
	return ids
}

// wantsEveryNode is the usual case, in a fleet of one kind.
func (s *Scheduler) wantsEveryNode(c *claim) bool {
	if version := s.view.NodesVersion() + 1; c.shape.surveyedAt != version {
		c.shape.surveyedAt = version
		c.shape.wantsAll = !slices.ContainsFunc(s.nodes.entries, func(e entry) bool { return e.ledger != nil && !c.shape.wants(e.ledger.Node) })
	}
	return c.shape.wantsAll
}

// revise starts a reservation's request if it fits anywhere, and else works out its places
// and its time again.
func (s *Scheduler) revise(c *claim) {
	ids := nodesOf(c.members)
	touched := slices.ContainsFunc(ids, func(id structs.NodeID) bool { return s.touched[id] })
	if !touched && !c.shape.mayFit(s.changed) {
		return
	}
	members, result := s.tryOut(c.request, s.unfenced(c))
	if result == overLimit && c.atLimit() {
		// It has room, and what it waits for now is headroom.
		s.dropClaim(c)
		s.requeue(c)
		return
	}
	if result != fits && !touched {
		return
	}
	s.dropClaim(c)
	switch {
	case result == fits:
		s.start(c.request, members)
	case s.findSoonest(c, s.reconsidered(c, ids)):
		s.settleReservation(c)
	default:
		s.requeue(c)
	}
}

// reconsidered lists the nodes that a reservation may move to. Jobs end before their limits, so
// for a gang, which idles much while it waits, others may by now free sooner than its own.
func (s *Scheduler) reconsidered(c *claim, own []structs.NodeID) []structs.NodeID {
	if c.first.Task != wholeGang || c.at == never || s.now < s.reserving.resting {
		return own
	}
	s.reserving.resting = s.now
	nodes := append(s.unwantedNodes(s.reservations()), own...)
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// settleReservation adds a claim that findSoonest has filled in. If all that is in its way
// runs on notice, the notice is served.
func (s *Scheduler) settleReservation(c *claim) {
	if c.at != 0 {
		s.addClaim(c)
		return
	}
	ev := s.newEviction()
	defer ev.close()
	var victims []*victim
	for _, id := range nodesOf(c.members) {
		for _, v := range ev.on(id) {
			if !v.evicted && slices.ContainsFunc(v.allocs, func(a *structs.Allocation) bool { return c.leaving[a.ID] }) {
				ev.evict(v)
				victims = append(victims, v)
			}
		}
	}
	for i := range c.members {
		ev.future(c.members[i].Node).Hold(&c.members[i].Grant)
	}
	ev.hold(c.request, c.members, victims)
}

// exit is when an allocation will be gone at the latest: zero if it can be told to go.
type exit struct {
	alloc     *structs.Allocation
	at        structs.Time
	own       int // 1 if it is of the claimant's queue, which gains nothing by waiting for it
	neighbors int
}

func (s *Scheduler) exitOf(alloc *structs.Allocation) structs.Time {
	lasts := longest(s.view.Job(alloc.Job).Spec, alloc.Task)
	switch {
	case s.isLeaving(alloc):
		return s.now
	case alloc.OnNotice:
		return 0
	case lasts == 0:
		return never
	default:
		return max(cmp.Or(alloc.Started, alloc.Created).Add(lasts), s.now)
	}
}

// findSoonest lets the allocations of some nodes end, in order, until a claim's request fits.
// Of those with no time limit, it takes other queues' first, and then the emptiest nodes'.
func (s *Scheduler) findSoonest(c *claim, ids []structs.NodeID) bool {
	s.nodes.classify(c.shape)
	parts, _ := s.withinModelLimits(c.account, c.least())
	x, entries, room := newIndex(), map[structs.NodeID]entry{}, make([]int, len(parts))
	put := func(e entry) {
		before := entries[e.id]
		for i, p := range parts {
			room[i] += p.roomOn(e) - p.roomOn(before)
		}
		x.replace(before, e)
		entries[e.id] = e
	}
	var exits []exit
	for _, id := range ids {
		e := s.nodes.entries[id]
		if !e.ledger.Node.Open() || !slices.ContainsFunc(parts, func(p part) bool { return p.classes[e.class] && p.wants(e.ledger.Node) }) {
			continue
		}
		// Most nodes are too full to matter, until something leaves.
		if e = newEntry(e.class, s.ledger(id)); slices.ContainsFunc(parts, func(p part) bool { return freeOf(e.ledger).holds(p.Shape) }) {
			put(e)
		}
		for alloc := range s.view.Live(id) {
			next := exit{alloc: alloc, at: s.exitOf(alloc), neighbors: e.ledger.Allocations}
			if next.at == never && s.view.Job(alloc.Job).Spec.Queue == c.account.Queue.Path {
				next.own = 1
			}
			exits = append(exits, next)
		}
	}
	s.reserving.looked(len(ids) + len(exits))
	slices.SortFunc(exits, func(a, b exit) int {
		if a.at != b.at {
			return cmp.Compare(a.at, b.at)
		}
		return cmp.Or(a.own-b.own, a.neighbors-b.neighbors, cmp.Compare(a.alloc.Node, b.alloc.Node), cmp.Compare(a.alloc.ID, b.alloc.ID))
	})
	for i, next := range exits {
		id := next.alloc.Node
		ledger := cmp.Or(entries[id].ledger, s.ledger(id)).Clone()
		ledger.Release(&next.alloc.Grant)
		put(newEntry(s.nodes.entries[id].class, ledger))
		if !(&rack{room: room}).holds(shortOf(parts, nil)) || !c.shape.mayFit([]*structs.Ledger{ledger}) {
			continue
		}
		if members, found := s.trial.pack(x, parts, c.first.Job, 0); found {
			c.members, c.at, c.leaving = members, next.at, map[structs.AllocID]bool{}
			chosen := nodesOf(members)
			for _, gone := range exits[:i+1] {
				if _, there := slices.BinarySearch(chosen, gone.alloc.Node); there {
					c.leaving[gone.alloc.ID] = true
				}
			}
			return true
		}
	}
	return false
}
