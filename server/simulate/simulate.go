// Package simulate replays a trace of jobs through the real state machine and planner, on
// virtual time. Nodes start and report at once, and the same input gives the same result.
package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/planner"
	"github.com/muster/muster/server/scheduler"
	"github.com/muster/muster/structs"
)

// Config is what to replay.
type Config struct {
	Nodes  []structs.NodeProfile
	Jobs   []Job               // in any order; those that arrive together keep theirs
	Queues []structs.QueueSpec // by default, those of a new cluster
	// NoWait gives each job one try, and drops it if that finds it no place.
	NoWait bool
}

const (
	// zero is a trace's zero on the virtual clock, whose own zero means never.
	zero = structs.Time(structs.Day)
	// maxSpan leaves room on the clock for the longest duration after it.
	maxSpan = 100 * 365 * structs.Day
)

// Replay is a trace that has been run until nothing more would happen.
type Replay struct {
	machine   *fsm.Machine
	scheduler *scheduler.Scheduler
	planner   *planner.Planner
	admission scheduler.Admission
	now       structs.Time
	wakeAt    structs.Time // the planner's

	nodes    []structs.NodeProfile // by id, from 1
	capacity structs.Amounts
	records  []record  // in order of arrival
	accepted []*record // by id, from 1
	runs     []run     // by id, from 1
	endings  endings
	shares   *shares
	// last is the latest time that a job came, started or went.
	last structs.Time
}

// record is what became of a job.
type record struct {
	*Job
	fate     fate
	why      string // for a fate that needs explaining
	tooLarge bool   // for the cluster, even when that is empty
	account  *account
	need     structs.Amounts // of all its instances

	started           bool
	since             structs.Time // when it last began to wait or to run
	waited, ran, lost structs.Duration
	preemptions       int
}

type fate int

const (
	waiting fate = iota
	running
	succeeded
	timedOut
	refused
	dropped
	fates
)

// Run replays a trace.
func Run(ctx context.Context, config Config) (*Replay, error) {
	r := &Replay{machine: fsm.New(), now: zero, nodes: config.Nodes, endings: newEndings()}
	for i := range config.Jobs {
		r.records = append(r.records, record{Job: &config.Jobs[i]})
	}
	slices.SortStableFunc(r.records, func(a, b record) int { return cmp.Compare(a.Submit, b.Submit) })
	if err := r.found(config); err != nil {
		return nil, err
	}
	for coming := r.records; ; {
		next := structs.Earliest(r.wakeAt, r.endings.next())
		if len(coming) > 0 {
			next = structs.Earliest(next, zero.Add(coming[0].Submit))
		}
		switch {
		case next == 0:
			r.explainWaiting()
			return r, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case next.Sub(zero) > maxSpan:
			return nil, errors.New("the replay would last over 100 years: check that the times are in seconds")
		}
		r.now = max(r.now, next)
		r.forgetFinished()
		r.endRuns()
		if config.NoWait {
			r.plan()
		}
		for ; len(coming) > 0 && zero.Add(coming[0].Submit) <= r.now && ctx.Err() == nil; coming = coming[1:] {
			if r.submit(&coming[0]); config.NoWait && coming[0].fate == waiting {
				r.startOrDrop(&coming[0])
			}
		}
		r.plan()
	}
}

// found makes the cluster, with its queues, nodes and users.
func (r *Replay) found(config Config) error {
	const admin = "admin"
	ops := []fsm.Op{&fsm.Init{
		Cluster: structs.Cluster{Epoch: 1, NodeLease: structs.Minute, AllowSimulated: true},
		Admin:   fsm.AddUser{User: structs.User{Name: admin, Account: admin, Admin: true}},
	}}
	if config.Queues != nil {
		ops = append(ops, &fsm.ApplyQueues{Queues: config.Queues})
	}
	for _, node := range config.Nodes {
		ops = append(ops, &fsm.RegisterNode{Agent: structs.AgentID(node.Name), Profile: node})
		r.capacity = r.capacity.Plus(node.Hardware.Amounts(), 1)
	}
	users := map[string]bool{admin: true}
	for _, job := range config.Jobs {
		if !users[job.User] {
			ops, users[job.User] = append(ops, &fsm.AddUser{User: structs.User{Name: job.User, Account: job.User}}), true
		}
	}
	for _, op := range ops {
		if results, _ := r.machine.Apply(1, fsm.Command{Time: r.now, Op: op}); results[0].Err != nil {
			return results[0].Err
		}
	}
	state := r.machine.Peek()
	r.scheduler = scheduler.New(1, scheduler.Serially)
	r.planner, r.shares = planner.New(state, r.scheduler), newShares(state.Queues(), r.capacity)
	return nil
}

// commit applies a command, and tells the planner and the nodes what it changed.
func (r *Replay) commit(op fsm.Op) fsm.Result {
	results, changes := r.machine.Apply(r.machine.Peek().Index()+1, fsm.Command{Time: r.now, Op: op})
	r.planner.Observe(r.machine.Peek(), []*fsm.Changes{changes})
	for _, alloc := range changes.Allocations {
		r.follow(alloc)
	}
	return results[0]
}

// plan commits what the planner proposes, until it proposes nothing.
func (r *Replay) plan() {
	for {
		var commands []fsm.Command
		if commands, r.wakeAt = r.planner.Step(r.now); len(commands) == 0 {
			return
		}
		for _, command := range commands {
			r.commit(command.Op)
		}
	}
}

// forgetFinished keeps the state small. The planner would wait a month, and then wake for each job.
func (r *Replay) forgetFinished() {
	const batch = 256
	if state := r.machine.Peek(); state.Totals().FinishedJobs >= batch {
		var drop fsm.DropJobs
		for job := range state.FinishedJobs() {
			drop.Jobs = append(drop.Jobs, job.ID)
		}
		r.commit(&drop)
	}
}

// touch comes before anything that changes what is held or wanted.
func (r *Replay) touch() {
	r.shares.pass(r.now.Sub(r.last))
	r.last = r.now
}

func (r *Replay) submit(job *record) {
	r.touch()
	spec, err := job.spec()
	if err == nil {
		_, job.tooLarge = r.admission.Admit(r.machine.Peek(), spec, job.User)
		err = r.commit(&fsm.SubmitJob{User: job.User, Spec: spec}).Err
	}
	if err != nil {
		job.fate, job.why = refused, err.Error()
		return
	}
	r.accepted = append(r.accepted, job)
	job.since, job.need = r.now, structs.Amounts{}.Plus(spec.Tasks[0].Amounts(), job.Count)
	job.account = r.shares.user(job.Queue, job.User)
	job.account.want(job.need, 1)
}

// startOrDrop gives the newest job its one try. One that is making others leave has its place.
func (r *Replay) startOrDrop(job *record) {
	id := structs.JobID(len(r.accepted))
	if r.plan(); job.fate != waiting || r.machine.Peek().IsHeld(structs.Instance{Job: id}) {
		return
	}
	r.commit(&fsm.StopJob{Job: id})
	if job.fate, job.why = dropped, "it could not start when it arrived"; job.tooLarge {
		job.why = "it would not fit even on an empty cluster"
	}
	job.account.want(job.need, -1)
}

// explainWaiting says why the jobs that are left have no place. Like jobs have the same reason.
func (r *Replay) explainWaiting() {
	state, outlook, reasons := r.machine.Peek(), r.scheduler.Outlook(), map[string]string{}
	for i, job := range r.accepted {
		if job.fate != waiting {
			continue
		}
		like := fmt.Sprint(job.Queue, " ", job.User, " ", job.Count, job.Amounts, job.GPUModels)
		if reasons[like] == "" {
			reasons[like] = outlook.Explain(state, state.Job(structs.JobID(i+1)), r.now)
		}
		job.why = reasons[like]
	}
}
