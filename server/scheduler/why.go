package scheduler

import (
	"slices"
	"sort"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/scheduler/fair"
	"github.com/muster/muster/server/scheduler/fit"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// Diagnosis is the long answer to why a job waits. With no Cause, nothing holds it back.
type Diagnosis struct {
	Cause    view.Cause
	Text     string
	InTheWay []structs.JobID // each once, whoever's they are
	Reserved structs.Time    // when its reservation's places are free at the latest, if that is known
	Largest  *view.Request   // what would start now
}

// Diagnose looks into the first obstacle that Explain names. It may look at every allocation.
func (o *Outlook) Diagnose(state *fsm.State, job *structs.Job, now structs.Time) Diagnosis {
	q, obstacles := o.obstacles(state, job, now)
	if len(obstacles) == 0 {
		return Diagnosis{}
	}
	first, d := &obstacles[0], Diagnosis{}
	if first.shape != nil {
		q.loadNodes()
		q.refine(first)
		if c := first.own; c != nil && !c.hold {
			d.Reserved = c.at % never
		}
		d.Largest = q.largest(first)
	}
	d.Cause, d.Text = first.cause, joinObstacles(job, obstacles)
	d.InTheWay = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(first.jobs))), func(id structs.JobID) bool {
		return id == job.ID || state.Job(id) == nil
	})
	return d
}

// refine tells the kinds of shortage apart, and finds the jobs in the way.
func (q *inquiry) refine(o *obstacle) {
	switch {
	case o.own != nil:
		o.jobs = q.jobsWith(func(alloc *structs.Allocation) bool {
			return o.own.leaving[alloc.ID] || q.isLeaving(alloc) && slices.Contains(q.claims.byNode[alloc.Node], o.own)
		})
	case !q.couldEverFit(o.shape):
		o.cause, o.jobs = view.CauseHardware, nil
		o.text = "it would not fit even if the open nodes were empty: " + q.shortfall(o.request, q.emptyLedgers)
	case o.cause == view.CauseLimit:
		o.jobs = q.jobsWith(func(alloc *structs.Allocation) bool {
			if !q.queue.accountOf(q.view.Job(alloc.Job)).Under(o.binding) {
				return false
			}
			return o.shape.need.GPUs == 0 || len(alloc.Grant.GPUs) > 0 || limitOf(o.binding).CPUs != nil || limitOf(o.binding).Memory != nil
		})
	case o.cause == view.CauseCapacity:
		if q.isFragmented(o.request) {
			o.cause, o.text = view.CauseFragmentation, "enough is free in all, but it is scattered: "+o.text
		}
		q.findOccupants(o)
	}
}

func limitOf(account *fair.Account) *structs.Quota {
	if account.User != "" {
		return &account.Queue.UserLimit
	}
	return &account.Queue.Limit
}

func (q *inquiry) emptyLedgers(yield func(*structs.Ledger) bool) {
	for ledger := range q.view.Ledgers(0) {
		if !yield(structs.NewLedger(ledger.Node)) {
			return
		}
	}
}

func (q *inquiry) jobsWith(accept func(*structs.Allocation) bool) (jobs []structs.JobID) {
	for ledger := range q.view.Ledgers(0) {
		for alloc := range q.view.Live(ledger.Node.ID) {
			if accept(alloc) {
				jobs = append(jobs, alloc.Job)
			}
		}
	}
	return jobs
}

// findOccupants names the work that a reservation would wait for, or else the claims that leave
// none to be made.
func (q *inquiry) findOccupants(o *obstacle) {
	var unclaimed []structs.NodeID
	for ledger := range q.view.Ledgers(0) {
		if len(q.claims.byNode[ledger.Node.ID]) == 0 {
			unclaimed = append(unclaimed, ledger.Node.ID)
		}
	}
	if c := (&claim{request: o.request}); q.findSoonest(c, unclaimed) {
		o.jobs = q.jobsWith(func(alloc *structs.Allocation) bool { return c.leaving[alloc.ID] })
		return
	}
	o.jobs = q.jobsWith(func(alloc *structs.Allocation) bool { return len(q.claims.byNode[alloc.Node]) > 0 })
	for _, c := range q.claims.all {
		o.jobs = append(o.jobs, c.first.Job)
	}
}

// isFragmented reports whether the nodes of the right kind have enough free between them.
func (q *inquiry) isFragmented(r request) bool {
	parts := r.least()
	if slices.ContainsFunc(parts, func(p part) bool { return p.Exclusive || len(p.Ports) > 0 }) {
		return false
	}
	var free structs.Amounts
	for ledger := range q.view.Ledgers(0) {
		suits := func(p part) bool { return p.Match(ledger.Node).Refusal == fit.Fits }
		if !ledger.Node.Open() || ledger.Exclusive || !slices.ContainsFunc(parts, suits) {
			continue
		}
		free = free.Plus(structs.Amounts{CPUs: max(ledger.FreeCPU(), 0), Memory: ledger.FreeMemory()}, 1)
		for _, share := range ledger.GPUs {
			free.GPUs += max(share, 0)
		}
	}
	need := r.shape.need
	return free.CPUs >= need.CPUs && free.Memory >= need.Memory && free.GPUs >= need.GPUs
}

// largest shrinks a request until it would start: a gang by the members of its hardest task, and
// a task by its GPUs, or else by its CPUs, or else by its memory.
func (q *inquiry) largest(o *obstacle) *view.Request {
	if c := o.own; c != nil {
		if c.hold {
			return nil
		}
		q.dropClaim(c) // a smaller job would be submitted in its place
	}
	if q.strictHead(o.request) != 0 {
		return nil
	}
	position := o.least()[0].task
	whole := q.job.Spec.Tasks[position]
	for _, d := range dimensions(&whole, o.first.Task == wholeGang) {
		shrunk := func(n int) *structs.TaskSpec { task := whole; d.set(&task, n); return &task }
		most := sort.Search(d.size-1, func(i int) bool { return !q.startsWith(o.request, position, shrunk(i+1)) })
		if most == 0 {
			continue
		}
		largest := &view.Request{Task: whole.Name, Count: 1, Amounts: shrunk(most).Amounts()}
		if o.first.Task == wholeGang {
			largest.Count = *shrunk(most).Count
		}
		return largest
	}
	return nil
}

// dimension is a way to make a task smaller, in steps from 1 to size.
type dimension struct {
	size int
	set  func(task *structs.TaskSpec, n int)
}

func dimensions(whole *structs.TaskSpec, gang bool) (all []dimension) {
	if gang {
		all = append(all, dimension{whole.Quorum(), func(t *structs.TaskSpec, n int) { t.Count, t.MinCount = &n, 0 }})
	}
	gpus, cpus := int(whole.GPUs/structs.WholeGPU), int(whole.CPUs/structs.WholeCPU)
	scale := func(t *structs.TaskSpec, n, of int) {
		t.CPUs = max(roundDown(whole.CPUs*structs.MilliCPU(n)/structs.MilliCPU(of), structs.WholeCPU), min(whole.CPUs, structs.WholeCPU))
		t.Memory = max(roundDown(whole.Memory/structs.Bytes(of)*structs.Bytes(n), structs.MiB), structs.MinMemory)
	}
	return append(all,
		dimension{gpus, func(t *structs.TaskSpec, n int) { t.GPUs = structs.MilliGPU(n) * structs.WholeGPU; scale(t, n, gpus) }},
		dimension{cpus, func(t *structs.TaskSpec, n int) { scale(t, n, cpus) }},
		dimension{int(whole.Memory / structs.GiB), func(t *structs.TaskSpec, n int) { t.Memory = structs.Bytes(n) * structs.GiB }},
	)
}

// startsWith reports whether a request would start now with one of its job's tasks replaced.
func (q *inquiry) startsWith(r request, position int, task *structs.TaskSpec) bool {
	job := *q.job
	job.Spec = new(*job.Spec)
	job.Spec.Tasks = slices.Clone(job.Spec.Tasks)
	job.Spec.Tasks[position] = *task
	r = q.requestOf(&job, r.first)
	if binding, _ := q.headroomClaimant(r); binding != nil {
		return false
	}
	for filled := range q.ways(r) {
		if q.try(r, filled) == fits {
			return true
		}
	}
	return false
}

// Accounts returns what each queue and user holds and has held, as a new leader would count it,
// and what the open nodes have in all.
func Accounts(state *fsm.State, now structs.Time) (accounts *fair.Tree, capacity structs.Amounts) {
	for ledger := range state.Ledgers(0) {
		capacity = capacity.Plus(offered(ledger), 1)
	}
	accounts = recallAccounts(state, now)
	accounts.Advance(now, capacity)
	chargeTenants(accounts, state)
	return accounts, capacity
}
