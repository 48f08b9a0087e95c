// Package scheduler decides which waiting instance goes next, and where; what is set
// aside for one that keeps waiting; and who makes way for it.
//
// It is pure. Its caller tells it what changed, and supplies the means to run
// workers side by side; the result does not depend on how they are interleaved.
package scheduler

import (
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/lifecycle"
	"github.com/muster/muster/structs"
)

// Parallel calls work(0) to work(n-1), in any order or all at once, and returns
// when they have all returned.
type Parallel func(n int, work func(i int))

// Serially is the Parallel of a simulation.
func Serially(n int, work func(i int)) {
	for i := range n {
		work(i)
	}
}

// Scheduler keeps a queue of demands and an index of nodes. Both assume that every
// plan it has returned will hold, until it is told otherwise.
type Scheduler struct {
	view *fsm.State
	now  structs.Time
	plan *fsm.Plan // being made

	queue    *queue // nil until the next Sync
	nodes    *nodes
	claims   claims
	arrivals arrivals
	// changed is the nodes that sleeping shapes have yet to be tried against.
	changed []*structs.Ledger
	// Since the last Sync: the claimed nodes that it named, the holds that it found to be of no
	// use, and the victims of this plan.
	touched   map[structs.NodeID]bool
	abandoned []structs.Instance
	stopped   map[structs.AllocID]bool

	applier  *placer
	trial    *placer // works on snapshots, so that what fails leaves no trace
	workers  []*placer
	parallel Parallel

	inherited []claim // the reservations that a twin starts with

	reserving, preempting chore
	noticeGiven           bool // some allocation may be on notice
	stats                 Stats
}

// Stats counts what has been decided.
type Stats struct {
	Placed    int
	Proposed  int // by workers
	Conflicts int // proposals that the applier had to place on another node
}

// New returns a scheduler that knows no job and no node.
func New(workers int, parallel Parallel) *Scheduler {
	s := &Scheduler{nodes: newNodes(), parallel: parallel, touched: map[structs.NodeID]bool{}, stopped: map[structs.AllocID]bool{}}
	s.applier = &placer{index: s.nodes.index, record: s.nodes.record}
	s.trial = &placer{applier: s.applier}
	for range workers {
		s.workers = append(s.workers, &placer{applier: s.applier})
	}
	return s
}

// Stats returns the totals so far.
func (s *Scheduler) Stats() Stats { return s.stats }

// Forget drops all that is known of jobs and queues. The next Sync must name every
// unfinished job and every node.
func (s *Scheduler) Forget() { s.queue, s.claims = nil, claims{} }

// Changed is what a scheduler has yet to hear of. It may name a thing twice.
type Changed struct {
	Jobs  []structs.JobID
	Nodes []structs.NodeID
	// Retries are instances whose time has come for another attempt. Their jobs are in Jobs.
	Retries []structs.Instance
}

// Sync takes what has changed from a view that has every earlier plan. It calls later for
// each job that must be named again at some time, changed or not.
func (s *Scheduler) Sync(view *fsm.State, now structs.Time, changed Changed, later func(structs.JobID, structs.Time)) {
	s.view, s.now = view, now
	s.applier.reset(view)
	clear(s.touched)
	clear(s.stopped)
	if s.queue == nil {
		s.queue = newQueue(recallAccounts(view, now))
		s.recallHolds()
		s.noticeGiven = anyOnNotice(view)
		s.inheritReservations()
	}
	slices.Sort(changed.Nodes)
	for _, id := range slices.Compact(changed.Nodes) {
		if ledger := view.Ledger(id); ledger != nil {
			s.setLedger(ledger)
		}
		if len(s.claims.byNode[id]) > 0 {
			s.touched[id] = true
		}
	}
	s.queue.accounts.Advance(now, s.nodes.capacity)
	for _, in := range changed.Retries {
		s.queue.retry(view, in)
	}
	slices.Sort(changed.Jobs)
	var synced structs.TenantID
	for _, id := range slices.Compact(changed.Jobs) {
		job := view.Job(id)
		if job == nil {
			continue
		}
		if account := s.queue.accountOf(job); job.Tenant != synced && account != nil {
			synced = job.Tenant
			account.Set(view.Tenant(synced).Held)
		}
		s.arrivals.observe(job)
		s.checkClaims(job)
		if at := s.syncJob(job); at != 0 {
			later(id, at)
		}
	}
	s.applier.byClass = s.arrivals.scores(s.applier.byClass[:0], s.nodes)
	if len(changed.Jobs)+len(changed.Nodes) > 0 {
		s.queue.reopen()
		s.reserving.want(now)
		s.preempting.want(now)
	}
}

// syncJob queues what a job wants, less what has a claim.
func (s *Scheduler) syncJob(job *structs.Job) (again structs.Time) {
	want := lifecycle.Wants(job, s.now)
	s.queue.sync(s.view, job, want, s.now)
	for _, c := range s.claims.byJob[job.ID] {
		s.queue.withdraw(c.id(), c.first.Index)
	}
	return want.At
}

// WakeAt is when Schedule next has something to try even if nothing changes, or zero.
func (s *Scheduler) WakeAt() structs.Time {
	if s.queue == nil || s.queue.accounts.Busy() {
		return max(s.now, 1)
	}
	if len(s.changed) > 0 {
		return s.now.Add(structs.Millisecond)
	}
	return structs.Earliest(s.reserving.due, s.preempting.due)
}

// maxPasses keeps one plan from taking long. What is left waits for the next.
const maxPasses = 4

// Schedule follows a Sync with a plan of about limit placements, or nil if there is nothing
// to do.
func (s *Scheduler) Schedule(limit int) *fsm.Plan {
	s.plan, limit = &fsm.Plan{}, s.stats.Placed+limit
	s.startClaimants()
	s.queue.wake(s.changed)
	s.changed = nil
	s.reserve()
	// A claim that moves frees what it had fenced, which calls for another pass.
	for range maxPasses {
		s.queue.wake(s.changed)
		s.changed = nil
		if s.placeInTurn(limit); s.stats.Placed < limit {
			s.preempt()
			s.backfill()
		}
		if len(s.changed) == 0 {
			break
		}
	}
	plan := s.plan
	s.plan, s.view = nil, nil
	s.applier.reset(nil)
	if len(plan.Placements)+len(plan.Gangs)+len(plan.Preemptions)+len(plan.Abandoned) == 0 {
		return nil
	}
	return plan
}

// placeInTurn works in rounds. A round assumes that its demands will all fit, so it ends at
// the first that does not, and the result is as if they had been taken one by one. Rounds
// start small, so one freed slot costs little however long the queue behind it is.
func (s *Scheduler) placeInTurn(limit int) {
	const firstRound = 4
	for size := firstRound; s.stats.Placed < limit && s.queue.accounts.Busy(); {
		runs := s.queue.take(s, min(size, limit-s.stats.Placed))
		for _, r := range runs {
			s.nodes.classify(r.shape)
		}
		s.propose(runs)
		size = min(2*size, limit)
		for i, r := range runs {
			if placed := s.apply(r); placed < len(r.demands) {
				r.demands = r.demands[placed:]
				s.queue.giveBack(runs[i:])
				s.reserving.want(r.demands[0].from.overdueAt())
				size = firstRound
				break
			}
		}
		s.queue.endRound()
		s.reserve() // before those behind it take what it needs
	}
}
