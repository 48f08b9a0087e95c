package scheduler

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/scheduler/fair"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// inquiry is a throwaway scheduler, to put one job's requests to the checks that refuse them. It
// has the accounts and the claims, but no backlog, and only the claimed nodes until loadNodes.
type inquiry struct {
	*Scheduler
	job    *structs.Job
	stalls []stall
	loaded bool
}

func (o *Outlook) inquire(state *fsm.State, job *structs.Job, now structs.Time) *inquiry {
	s := o.Twin()
	s.view, s.now, s.queue = state, now, newQueue(fair.New(state.Queues(), now))
	s.applier.reset(state)
	chargeTenants(s.queue.accounts, state)
	s.recallHolds()
	s.inheritReservations()
	return &inquiry{Scheduler: s, job: job, stalls: o.stalls}
}

func chargeTenants(accounts *fair.Tree, state *fsm.State) {
	for tenant := range state.Tenants() {
		if tenant.Held.Amounts == (structs.Amounts{}) {
			continue
		}
		if account := accounts.User(tenant.Queue, tenant.User); account != nil {
			account.Set(tenant.Held)
		}
	}
}

func (q *inquiry) loadNodes() {
	if !q.loaded {
		for ledger := range q.view.Ledgers(0) {
			q.setLedger(ledger)
		}
		q.loaded = true
	}
}

// obstacle is what keeps one request from starting. The zero value is nothing.
type obstacle struct {
	cause view.Cause
	text  string // it names no job of another user
	request

	jobs    []structs.JobID // those in the way, where that takes no search
	binding *fair.Account   // whose limit it is
	own     *claim
}

// examine goes through the checks in the order that a scheduler does.
func (q *inquiry) examine(r request) obstacle {
	for _, c := range q.claims.byJob[q.job.ID] {
		switch {
		case c.first.Task != r.first.Task:
		case c.hold:
			return obstacle{cause: view.CausePreemption, own: c, text: "work on " + q.nameNodes(c) + " is being preempted to make room for it"}
		default:
			return obstacle{cause: view.CauseReservation, own: c, text: "it has a reservation on " + q.nameNodes(c) + ", and waits for work there to end"}
		}
	}
	if binding, limit := r.account.Refuses(structs.Holdings{Amounts: r.shape.need}); binding != nil {
		return overLimitOf(binding, limit)
	}
	if head := q.strictHead(r); head != 0 {
		return obstacle{cause: view.CauseOrder, jobs: []structs.JobID{head},
			text: fmt.Sprintf("queue %s keeps strict order, and the job at its head is waiting for room", r.account.Queue.Path)}
	}
	if shortfall := q.shortfall(r, q.view.Ledgers(0)); shortfall != "" {
		return obstacle{cause: view.CauseCapacity, text: shortfall}
	}
	if binding, claimant := q.headroomClaimant(r); binding != nil {
		return obstacle{cause: view.CauseOrder, jobs: []structs.JobID{claimant},
			text: "what is left under " + nameLimit(binding) + " is kept for a job ahead of it"}
	}
	for filled := range q.ways(r) {
		if len(q.claims.all) == 0 || q.shortfall(r, q.fenced(filled)) == "" {
			return q.examinePlaces(r, filled)
		}
	}
	return q.setAside(r)
}

func nameLimit(binding *fair.Account) string {
	if binding.User != "" {
		return fmt.Sprintf("the limit for %s in queue %s", binding.User, binding.Queue.Path)
	}
	return "the limit of queue " + binding.Queue.Path
}

func overLimitOf(binding *fair.Account, limit string) obstacle {
	return obstacle{cause: view.CauseLimit, binding: binding, text: fmt.Sprintf("it would go over %s, which is %s", nameLimit(binding), limit)}
}

func (q *inquiry) nameNodes(c *claim) string {
	if ids := nodesOf(c.members); len(ids) > 1 {
		return fmt.Sprintf("%d nodes", len(ids))
	}
	return q.view.Ledger(c.members[0].Node).Node.Name
}

// strictHead finds another job that blocks the request's queue, or returns zero.
func (q *inquiry) strictHead(r request) structs.JobID {
	for _, s := range q.stalls {
		if s.strict && s.queue == r.account.Queue.Path && s.job != q.job.ID {
			return s.job
		}
	}
	return 0
}

// headroomClaimant finds another job whose claim leaves too little under a limit.
func (q *inquiry) headroomClaimant(r request) (binding *fair.Account, claimant structs.JobID) {
	if *r.account.Queue.Backfill && *q.job.Spec.Requeue {
		return nil, 0 // it may use that on notice
	}
	defer q.queue.accounts.Reopen()
	claimants := map[*fair.Account]structs.JobID{}
	for _, c := range q.reservations() {
		for a := c.account; a != nil; a = a.Parent {
			claimants[a] = c.first.Job
		}
	}
	for _, s := range q.stalls {
		for a := r.account; a != nil; a = a.Parent {
			if s.stallKey == (stallKey{queue: a.Queue.Path, user: a.User}) && s.job != q.job.ID {
				a.Claim(fair.Demand{Need: s.need})
				claimants[a] = s.job
			}
		}
	}
	if headroom, binding := r.account.Headroom(r.shape.need); headroom == 0 {
		return binding, claimants[binding]
	}
	return nil, 0
}

// ways yields nil for ordinary placement, and then each reservation that a request may backfill.
func (q *inquiry) ways(r request) iter.Seq[*claim] {
	return func(yield func(*claim) bool) {
		if !yield(nil) || !*r.account.Queue.Backfill {
			return
		}
		for _, c := range q.reservations() {
			if c.admits(q.job.Spec, longest(q.job.Spec, r.first.Task), q.now) && !yield(c) {
				return
			}
		}
	}
}

// fenced yields the ledgers as the index shows them, but those of one reservation as they are.
func (q *inquiry) fenced(filled *claim) iter.Seq[*structs.Ledger] {
	return func(yield func(*structs.Ledger) bool) {
		for ledger := range q.view.Ledgers(0) {
			if claims := q.claims.byNode[ledger.Node.ID]; len(claims) > 0 && !slices.Contains(claims, filled) {
				ledger = q.nodes.entries[ledger.Node.ID].ledger
			}
			if !yield(ledger) {
				return
			}
		}
	}
}

func (q *inquiry) try(r request, filled *claim) trialResult {
	q.loadNodes()
	x := q.nodes.index
	if filled != nil {
		x = q.unfenced(filled)
	}
	_, result := q.tryOut(r, x)
	return result
}

// examinePlaces is for the limits that depend on where a request runs, and on how it grows.
func (q *inquiry) examinePlaces(r request, filled *claim) obstacle {
	depends := r.shape.parts != nil || r.shape.Exclusive || r.shape.GPUs > 0 && r.account.LimitsModels()
	if !r.account.Limited() || !depends || q.try(r, filled) != overLimit {
		return obstacle{}
	}
	for _, p := range r.least() {
		for number, wanted := range p.classes {
			more := structs.NewHoldings(structs.Amounts{GPUs: r.shape.need.GPUs}, q.nodes.classes[number].model)
			if binding, limit := r.account.Refuses(more); wanted && binding != nil {
				return overLimitOf(binding, limit)
			}
		}
	}
	return obstacle{cause: view.CauseLimit, binding: r.account.Parent, text: "the nodes that have room would take it over a limit of its queue"}
}

// setAside is for a request that would fit but for the claims of others.
func (q *inquiry) setAside(r request) obstacle {
	o := obstacle{cause: view.CauseSetAside}
	var advice string
	for _, c := range q.claims.all {
		ledgers := make([]*structs.Ledger, len(c.members))
		for i := range c.members {
			ledgers[i] = q.ledger(c.members[i].Node)
		}
		if !r.shape.mayFit(ledgers) {
			continue
		}
		o.jobs = append(o.jobs, c.first.Job)
		if !c.hold && c.at != never && *r.account.Queue.Backfill {
			advice = "; a job whose time limit and grace end sooner may use it until " + c.at.UTC().Format("2006-01-02 15:04 UTC")
		}
	}
	o.text = "the room that there is has been set aside for a job ahead of it" + advice
	return o
}

// shortfall says why a request fits on none of some nodes, or nothing if it does.
func (q *inquiry) shortfall(r request, ledgers iter.Seq[*structs.Ledger]) string {
	spec := q.job.Spec
	if r.first.Task != wholeGang {
		return explainNodes(q.view, q.job, r.first.Task, ledgers)
	}
	shortfall := gangShortfall(spec, q.job.Account, ledgers)
	var first string
	for i := range spec.Tasks {
		if shortfall != "" && first == "" && spec.IsMember(i) && q.job.Tasks[i].Count > 0 {
			if cause := explainNodes(q.view, q.job, i, ledgers); cause != "" {
				first = ofTask(spec, i, cause)
			}
		}
	}
	return cmp.Or(first, shortfall)
}
