package planner

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tidwall/btree"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/scheduler"
	"github.com/muster/muster/structs"
)

// A forecast takes in about maxForeseen waiting jobs: each tenant's first few.
const (
	maxForeseen       = 10_000
	minForeseenOfEach = 100
)

// Forecast runs a planner ahead on a fork of the state, to see when one job starts. It takes every
// task to succeed at the end of its time limit and grace, and no other job to arrive.
type Forecast struct {
	machine *fsm.Machine
	planner *Planner
	job     structs.JobID
	giveUp  func() bool

	began, now, wakeAt structs.Time
	exits              *btree.BTreeG[exit] // nil until time first passes
	// horizon has the last job taken in of each tenant that has more. What follows its start is unknown.
	horizon      map[structs.JobID]bool
	started, cut bool
	victims      []structs.JobID
}

type exit struct {
	at    structs.Time
	alloc *structs.Allocation
}

// NewForecast plans what can be planned now. It stops short if giveUp says so.
func NewForecast(state *fsm.State, outlook *scheduler.Outlook, job structs.JobID, now structs.Time, giveUp func() bool) *Forecast {
	p := &Planner{scheduler: outlook.Twin(), committed: state, lastPlan: state.LastPlan()}
	f := &Forecast{machine: state.Fork(), planner: p, job: job, giveUp: giveUp, began: now, now: now, horizon: map[structs.JobID]bool{}}
	for ledger := range state.Ledgers(0) {
		p.noteNode(ledger.Node.ID)
	}
	for _, job := range append(f.foreseen(state), state.Job(job)) {
		p.changed.Jobs = append(p.changed.Jobs, job.ID)
		for previous := range state.Again(job.ID) {
			p.noteEnded(previous.Instance)
		}
	}
	f.settle()
	return f
}

// foreseen picks the jobs to take in. Each tenant has one at least, which brings its account.
func (f *Forecast) foreseen(state *fsm.State) (jobs []*structs.Job) {
	tenants := map[structs.TenantID][]*structs.Job{}
	for job := range state.UnfinishedJobs(fsm.Newest) {
		waits := slices.ContainsFunc(job.Tasks, func(task structs.TaskProgress) bool { return task.Waiting() > 0 })
		if waits || tenants[job.Tenant] == nil {
			tenants[job.Tenant] = append(tenants[job.Tenant], job)
		}
	}
	for own := range maps.Values(tenants) {
		if each := max(maxForeseen/len(tenants), minForeseenOfEach); len(own) > each {
			slices.SortFunc(own, func(a, b *structs.Job) int { return cmp.Or(*b.Spec.Priority-*a.Spec.Priority, cmp.Compare(a.ID, b.ID)) })
			own = own[:each]
			f.horizon[own[each-1].ID] = true
		}
		jobs = append(jobs, own...)
	}
	return jobs
}

// State is as far as the forecast has come.
func (f *Forecast) State() *fsm.State { return f.planner.committed }

// Outlook goes with State.
func (f *Forecast) Outlook() *scheduler.Outlook { return f.planner.Outlook() }

// Start lets time pass until an instance of the job starts, or returns zero. Then complete says
// that it looked as far as time limits go, and did not give up.
func (f *Forecast) Start() (at structs.Time, complete bool) {
	f.exits = btree.NewBTreeGOptions(func(a, b exit) bool {
		return a.at < b.at || a.at == b.at && a.alloc.ID < b.alloc.ID
	}, btree.Options{NoLocks: true})
	for ledger := range f.State().Ledgers(0) {
		for alloc := range f.State().Live(ledger.Node.ID) {
			f.expect(alloc)
		}
	}
	for f.started = false; !f.started && !f.cut; f.settle() {
		next, any := f.exits.Min()
		switch {
		case any && (f.wakeAt == 0 || next.at <= f.wakeAt):
			f.endAround(next.at)
		case f.wakeAt != 0:
			f.now = max(f.wakeAt, f.now.Add(structs.Second))
		default:
			return 0, true
		}
	}
	if !f.started {
		return 0, false
	}
	return f.now, true
}

// Started reports whether an instance of the job started in the last step.
func (f *Forecast) Started() bool { return f.started }

// Victims has the job of each allocation that has been preempted for this one so far.
func (f *Forecast) Victims() []structs.JobID { return f.victims }

func (f *Forecast) noteVictims(plan *fsm.Plan) {
	for _, preemption := range plan.Preemptions {
		for _, victim := range preemption.Victims {
			if alloc := f.State().LiveAllocation(victim.Node, victim.ID); alloc != nil && preemption.First().Job == f.job {
				f.victims = append(f.victims, alloc.Job)
			}
		}
	}
}

func (f *Forecast) expect(alloc *structs.Allocation) {
	spec := f.State().Job(alloc.Job).Spec
	grace := *spec.Tasks[alloc.Task].Grace
	switch {
	case alloc.State.Final():
	case alloc.State == structs.AllocStopping:
		f.exits.Set(exit{f.now.Add(grace), alloc})
	case spec.TimeLimit != 0:
		f.exits.Set(exit{cmp.Or(alloc.Started, alloc.Created).Add(spec.TimeLimit + grace), alloc})
	}
}

// endAround ends together what ends within a fiftieth of the wait so far, so that the steps
// lengthen as the forecast grows vaguer.
func (f *Forecast) endAround(first structs.Time) {
	until := max(first.Add(first.Sub(f.began)/50), f.now)
	var reports []fsm.Command
	for next, any := f.exits.Min(); any && next.at <= until; next, any = f.exits.Min() {
		f.exits.Delete(next)
		f.now = max(f.now, next.at)
		outcome := structs.NewOutcome(cmp.Or(next.alloc.Stop, structs.ReasonExit), new(0), "", f.now)
		report := &fsm.Report{Node: next.alloc.Node, Statuses: []structs.AllocStatus{{ID: next.alloc.ID, Outcome: outcome}}}
		reports = append(reports, fsm.Command{Time: f.now, Op: report})
	}
	f.apply(reports)
}

// settle commits what the planner proposes, until it proposes nothing.
func (f *Forecast) settle() {
	for {
		var commands []fsm.Command
		commands, f.wakeAt = f.planner.Step(f.now)
		// Old jobs can stay.
		commands = slices.DeleteFunc(commands, func(c fsm.Command) bool { _, drops := c.Op.(*fsm.DropJobs); return drops })
		f.apply(commands)
		if f.giveUp() {
			f.cut = true
			return
		}
		if len(commands) == 0 && (f.wakeAt == 0 || f.wakeAt > f.now) {
			return
		}
	}
}

func (f *Forecast) apply(commands []fsm.Command) {
	if len(commands) == 0 {
		return
	}
	_, changes := f.machine.Apply(f.State().Index()+1, commands...)
	f.planner.Observe(f.machine.Snapshot(), []*fsm.Changes{changes})
	for _, command := range commands {
		if plan, is := command.Op.(*fsm.Plan); is {
			f.noteVictims(plan)
		}
	}
	for _, alloc := range changes.Allocations {
		if alloc.State == structs.AllocStarting {
			f.started, f.cut = f.started || alloc.Job == f.job, f.cut || f.horizon[alloc.Job]
		}
		if f.exits != nil {
			f.expect(alloc)
		}
	}
}
