package scheduler

import (
	"maps"
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/scheduler/fair"
	"github.com/muster/muster/structs"
)

// Outlook is what a scheduler has decided that is in no state. It never changes, so any
// goroutine may read it. The zero value is that of a scheduler that has yet to plan.
type Outlook struct {
	reservations []claim // without their shapes and accounts, which are the scheduler's own
	stalls       []stall
}

// stall is a job that those after it in one account may not pass.
type stall struct {
	stallKey
	job  structs.JobID
	need structs.Amounts
}

type stallKey struct {
	queue, user string
	strict      bool // it blocks its queue, and does not just claim the headroom
}

// stall notes the first job to hold up an account, until the queue reopens.
func (q *queue) stall(account *fair.Account, w *waiting, strict bool) {
	key := stallKey{account.Queue.Path, account.User, strict}
	if _, noted := q.stalls[key]; !noted {
		q.stalls[key] = stall{key, w.Job, w.bucket.shape.need}
	}
}

// Outlook costs next to nothing.
func (s *Scheduler) Outlook() *Outlook {
	o := &Outlook{}
	for _, c := range s.claims.all {
		if !c.hold {
			o.reservations = append(o.reservations, claim{request: request{first: c.first}, members: c.members, leaving: c.leaving, at: c.at})
		}
	}
	if s.queue != nil {
		o.stalls = slices.Collect(maps.Values(s.queue.stalls))
	}
	return o
}

// Twin returns a new scheduler that takes over the reservations at its first Sync.
func (o *Outlook) Twin() *Scheduler {
	s := New(0, Serially)
	s.inherited = o.reservations
	return s
}

// inheritReservations passes over those that the view has overtaken, or has yet to reach.
func (s *Scheduler) inheritReservations() {
	for _, c := range s.inherited {
		_, waits := s.view.Waits(c.members[0].Instance)
		unknown := func(member fsm.Placement) bool { return s.view.Ledger(member.Node) == nil }
		if !waits || slices.ContainsFunc(c.members, unknown) || s.view.IsHeld(c.members[0].Instance) {
			continue
		}
		c.request = s.requestOf(s.view.Job(c.first.Job), c.first)
		s.addClaim(&c)
	}
	s.inherited = nil
}

// requestOf makes a request that is in no bucket.
func (s *Scheduler) requestOf(job *structs.Job, first structs.Instance) request {
	sh := newShape(job.Spec, first.Task, job.Account)
	sh.key = keyOf(job, taskID{job.ID, first.Task})
	return request{first, sh, s.queue.accountOf(job)}
}
