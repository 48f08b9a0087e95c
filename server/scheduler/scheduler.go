// Package scheduler decides which waiting instance goes next, and where.
//
// It is pure. Its caller tells it what changed, and supplies the means to run
// workers side by side; the result does not depend on how they are interleaved.
package scheduler

import (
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
// placement it has returned will hold, until it is told otherwise.
type Scheduler struct {
	queue    *queue
	nodes    *nodes
	applier  *placer
	trial    *placer // for gangs
	workers  []*placer
	parallel Parallel
	stats    Stats
}

// Stats counts what the workers' proposals came to.
type Stats struct {
	Placed    int
	Proposed  int // by workers
	Conflicts int // proposals that the applier had to place on another node
}

// New returns a scheduler that knows no job and no node.
func New(workers int, parallel Parallel) *Scheduler {
	s := &Scheduler{queue: newQueue(), nodes: newNodes(), trial: &placer{}, parallel: parallel}
	s.applier = &placer{index: s.nodes.index, record: s.nodes.record}
	for range workers {
		s.workers = append(s.workers, &placer{})
	}
	return s
}

// Stats returns the totals so far.
func (s *Scheduler) Stats() Stats { return s.stats }

// SyncNodes takes the ledgers of some nodes from view. The shapes that they could
// now hold wake up.
func (s *Scheduler) SyncNodes(view *fsm.State, ids []structs.NodeID) {
	var changed []*structs.Ledger
	for _, id := range ids {
		if ledger := view.Ledger(id); ledger != nil && s.nodes.sync(ledger) && ledger.Node.Open() {
			changed = append(changed, ledger)
		}
	}
	if len(changed) > 0 {
		s.queue.wake(func(sh *shape) bool { return sh.mayFit(changed) })
	}
}

// SyncJob takes from view what a job wants. It returns when to do so again even if the
// job has not changed, or zero.
func (s *Scheduler) SyncJob(view *fsm.State, id structs.JobID, now structs.Time) structs.Time {
	job := view.Job(id)
	if job == nil {
		return 0
	}
	want := lifecycle.Wants(job, now)
	s.queue.sync(view, job, want, now)
	return want.At
}

// ForgetJobs empties the queue.
func (s *Scheduler) ForgetJobs() { s.queue = newQueue() }

// Retry queues an instance whose time has come for another attempt. Sync its job
// afterwards.
func (s *Scheduler) Retry(view *fsm.State, in structs.Instance) {
	if previous, _ := view.Waits(in); previous != nil {
		s.queue.retry(view.Job(in.Job), in)
	}
}

// Busy reports whether Schedule has anything to try.
func (s *Scheduler) Busy() bool { return s.queue.busy() }

// firstRound is small, so that one freed slot costs little however long the queue
// behind it is. Rounds double from there.
const firstRound = 16

// Schedule places about limit instances, in queue order. It returns nil if it places none.
func (s *Scheduler) Schedule(view *fsm.State, limit int) *fsm.Plan {
	plan, before := &fsm.Plan{}, s.stats.Placed
	for _, p := range append([]*placer{s.applier}, s.workers...) {
		p.reset(view)
		defer p.reset(nil)
	}
	for size := firstRound; s.stats.Placed-before < limit && s.queue.busy(); size = min(2*size, limit) {
		runs := s.queue.take(view, min(size, limit-(s.stats.Placed-before)))
		for _, r := range runs {
			s.nodes.classify(r.shape)
		}
		s.propose(runs)
		for _, r := range runs {
			s.apply(view, r, plan)
		}
		s.queue.endRound()
	}
	if s.stats.Placed == before {
		return nil
	}
	return plan
}
