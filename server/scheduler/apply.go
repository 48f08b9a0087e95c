package scheduler

import (
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/lifecycle"
	"github.com/muster/muster/server/scheduler/fair"
	"github.com/muster/muster/structs"
)

// apply is the one serial step that defines the result. It takes a proposal that
// still fits, and otherwise places the instance itself; so workers can neither
// reorder the queue nor keep a job from running. It returns how many demands it placed.
func (s *Scheduler) apply(r *run) (placed int) {
	if r.whole {
		return s.applyWhole(r.demands[0], r.onNotice)
	}
	s.applier.begin(r)
	defer s.applier.end()
	for ; placed < len(r.demands); placed++ {
		placement, found := s.decide(r, placed)
		if !found {
			s.queue.sleep(r.shape)
			break
		}
		s.plan.Placements = append(s.plan.Placements, placement)
		s.claims.holdBehindFence(&placement)
	}
	s.stats.Placed += placed
	return placed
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

func (s *Scheduler) applyWhole(d demand, onNotice bool) (placed int) {
	b := d.from.bucket
	// It is to be charged for what it gets, and not for what it asked.
	asked := structs.Holdings{Amounts: b.shape.need}
	b.account.Charge(asked, -1)
	req := d.request()
	members, verdict := s.tryOut(req, s.nodes.index)
	switch verdict {
	case fits:
		for i := range members {
			members[i].OnNotice = onNotice
		}
		s.start(req, members)
		return 1
	case overLimit:
		s.queue.parkAtLimit(b)
		s.claimModels(d.from)
	case noRoom:
		s.queue.sleep(b.shape)
	}
	b.account.Charge(asked, 1)
	return 0
}

// claimModels keeps those behind a task from taking the GPUs of each model that it is short of.
func (s *Scheduler) claimModels(w *waiting) {
	b := w.bucket
	if *b.account.Queue.Backfill && w.overdueAt() > s.now || !s.couldEverFit(b.shape) {
		return
	}
	hardest := request{shape: b.shape}.least()[0]
	for number, wanted := range hardest.classes {
		if model := s.nodes.classes[number].model; wanted && model != "" {
			b.account.ClaimModel(structs.NewHoldings(structs.Amounts{GPUs: b.shape.need.GPUs}, model))
		}
	}
}

// request is a demand, apart from the queue.
type request struct {
	first   structs.Instance // its task is wholeGang for a gang
	shape   *shape
	account *fair.Account
}

func (d demand) request() request {
	return request{d.instance(), d.from.bucket.shape, d.from.bucket.account}
}

// atLimit reports whether a limit refuses the least that the request takes, models apart.
func (r request) atLimit() bool {
	binding, _ := r.account.Refuses(structs.Holdings{Amounts: r.shape.need})
	return binding != nil
}

func (b *bucket) atLimit() bool { return request{shape: b.shape, account: b.account}.atLimit() }

func (r request) id() taskID { return taskID{r.first.Job, r.first.Task} }

// sizes lists the ways to meet a request, largest first: an elastic gang has two.
func (r request) sizes() [][]part {
	if r.shape.parts == nil {
		return [][]part{{{shape: r.shape, task: r.first.Task, first: r.first.Index, count: 1}}}
	}
	least := slices.Clone(r.shape.parts)
	for i := range least {
		least[i].count = least[i].quorum
	}
	return slices.CompactFunc([][]part{r.shape.parts, least}, slices.Equal)
}

func (r request) least() []part { sizes := r.sizes(); return sizes[len(sizes)-1] }

type trialResult int

const (
	fits trialResult = iota
	noRoom
	overLimit
)

// tryOut finds places on x for all of a request, within its limits and in the fewest racks.
// It changes nothing.
func (s *Scheduler) tryOut(r request, x *index) ([]fsm.Placement, trialResult) {
	s.nodes.classify(r.shape)
	result, avoid := noRoom, s.avoided(r)
	for _, size := range r.sizes() {
		parts, narrowed := s.withinModelLimits(r.account, size)
		members, found := s.trial.pack(x, parts, r.first.Job, avoid)
		if !found && narrowed && r.shape.parts != nil {
			members, found = s.packAcrossModels(r, size, x)
		}
		if !found {
			if result = noRoom; narrowed {
				result = overLimit
			}
			continue
		}
		for racks := range s.nodes.fewerRacks(parts, members) {
			if closer, found := s.trial.pack(racks, parts, r.first.Job, avoid); found {
				members = closer
				break
			}
		}
		if binding, _ := r.account.Refuses(s.holdings(members)); binding == nil {
			return members, fits
		}
		result = overLimit
	}
	return nil, result
}

// packAcrossModels places a gang one member at a time, so that it may take some GPUs of a model
// whose limit is too low for all of it.
func (s *Scheduler) packAcrossModels(r request, parts []part, x *index) (members []fsm.Placement, found bool) {
	p := s.trial
	p.index = x.snapshot()
	p.reset(nil)
	defer func() {
		p.index = nil
		r.account.Promise(s.holdings(members), -1)
	}()
	for _, all := range parts {
		for index := range all.count {
			one, _ := s.withinModelLimits(r.account, []part{{shape: all.shape, count: 1}})
			p.begin(&run{shape: one[0].shape})
			member, placed := p.place(structs.Instance{Job: r.first.Job, Task: all.task, Index: index})
			if p.end(); !placed {
				return members, false
			}
			members = append(members, member)
			r.account.Promise(s.holdings(members[len(members)-1:]), 1)
		}
	}
	return inGangOrder(members), true
}

// avoided names the node that let a request down last time, if one did.
func (s *Scheduler) avoided(r request) structs.NodeID {
	previous, _ := s.view.Waits(r.first)
	if gang := s.view.Job(r.first.Job).Gang; r.first.Task == wholeGang && gang.Cause != nil {
		previous = s.view.Attempt(gang.Cause.Instance, gang.Cause.Attempt)
	}
	if previous == nil {
		return 0
	}
	return lifecycle.Avoid(previous)
}

// withinModelLimits keeps parts off the classes of node whose GPUs an account may have no
// more of, and reports whether there were any.
func (s *Scheduler) withinModelLimits(account *fair.Account, parts []part) (_ []part, narrowed bool) {
	if !account.LimitsModels() {
		return parts, false
	}
	parts = slices.Clone(parts)
	for i, p := range parts {
		allowed := *p.shape
		allowed.classes = slices.Clone(p.classes)
		for number, wanted := range p.classes {
			more := structs.NewHoldings(structs.Amounts{GPUs: p.GPUs * structs.MilliGPU(p.count)}, s.nodes.classes[number].model)
			if binding, _ := account.Refuses(more); wanted && binding != nil {
				allowed.classes[number], narrowed = false, true
			}
		}
		parts[i].shape = &allowed
	}
	return parts, narrowed
}

func (s *Scheduler) holdings(members []fsm.Placement) (total structs.Holdings) {
	for i := range members {
		grant, hardware := &members[i].Grant, &s.view.Ledger(members[i].Node).Node.Hardware
		total = total.Plus(structs.NewHoldings(grant.Amounts(), hardware.ModelOf(grant)), 1)
	}
	return total
}

// start adds to the plan what tryOut found, and charges for it. The request is not in the queue.
func (s *Scheduler) start(r request, members []fsm.Placement) {
	for i := range members {
		member := &members[i]
		s.noticeGiven = s.noticeGiven || member.OnNotice
		if !s.claims.holdBehindFence(member) {
			s.applier.hold(member, s.nodes.entries[member.Node])
		}
	}
	s.applier.close()
	s.refence(members)
	r.account.Charge(s.holdings(members), 1)
	s.stats.Placed += len(members)
	if r.first.Task == wholeGang {
		s.plan.Gangs = append(s.plan.Gangs, members)
		return
	}
	s.applier.count(r.shape, members[0].Node, 1)
	s.plan.Placements = append(s.plan.Placements, members[0])
}

// couldEverFit reports whether a shape would fit on the open nodes if they were empty.
func (s *Scheduler) couldEverFit(sh *shape) bool {
	if version := s.view.NodesVersion() + 1; sh.judgedAt != version {
		s.nodes.classify(sh)
		_, sh.fitsEmpty = new(placer).pack(s.nodes.emptied(version), request{shape: sh}.least(), 0, 0)
		sh.judgedAt = version
	}
	return sh.fitsEmpty
}
