// Package planner is the leader's loop: it turns changes in the state into plans,
// evictions and clean-ups.
package planner

import (
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/lifecycle"
	"github.com/muster/muster/server/scheduler"
	"github.com/muster/muster/structs"
)

const (
	// maxPlacements keeps a plan well inside one Raft entry, and a job of higher
	// priority from waiting long behind plans that are already made.
	maxPlacements = 2048
	// maxInFlight lets one plan be made while another commits. More would only
	// make each smaller.
	maxInFlight = 2
)

// Planner is the core of the loop. It has no clock and does no I/O.
type Planner struct {
	scheduler *scheduler.Scheduler
	committed *fsm.State
	// inFlight has the plans that were proposed and that committed lacks.
	inFlight []fsm.Command
	lastPlan uint64

	changed scheduler.Changed

	deadlines deadlines
	// dropping is a job that a clean-up in flight will remove.
	dropping  structs.JobID
	cleanUpAt structs.Time
}

// New returns the planner of a leader whose state is up to date.
func New(state *fsm.State, s *scheduler.Scheduler) *Planner {
	p := &Planner{scheduler: s, lastPlan: state.LastPlan()}
	p.Restart(state)
	return p
}

// Restart looks at the whole state, for want of the changes that led to it. There
// are no stored evaluations: demand is what jobs want, less what they have.
func (p *Planner) Restart(state *fsm.State) {
	p.advance(state)
	p.deadlines = deadlines{}
	for ledger := range state.Ledgers(0) {
		p.noteNode(ledger.Node.ID)
	}
	p.scheduler.Forget()
	for job := range state.UnfinishedJobs(fsm.Newest) {
		p.changed.Jobs = append(p.changed.Jobs, job.ID)
		for previous := range state.Again(job.ID) {
			p.noteEnded(previous.Instance)
		}
	}
}

// Observe takes a newer state, with the changes that led to it.
func (p *Planner) Observe(state *fsm.State, changes []*fsm.Changes) {
	if state.Queues() != p.committed.Queues() {
		p.Restart(state)
		return
	}
	p.advance(state)
	for _, c := range changes {
		p.changed.Jobs = append(p.changed.Jobs, c.Jobs...)
		for _, id := range c.Nodes {
			p.noteNode(id)
		}
		for _, alloc := range c.Allocations {
			if alloc.State.Final() && alloc.State != structs.AllocSucceeded {
				p.noteEnded(alloc.Instance)
			}
		}
		for _, in := range c.Refused {
			p.noteEnded(in)
		}
	}
}

func (p *Planner) advance(state *fsm.State) {
	p.committed = state
	p.inFlight = slices.DeleteFunc(p.inFlight, func(c fsm.Command) bool { return c.Op.(*fsm.Plan).Number <= state.LastPlan() })
}

func (p *Planner) noteNode(id structs.NodeID) {
	ledger := p.committed.Ledger(id)
	if ledger == nil {
		return
	}
	p.changed.Nodes = append(p.changed.Nodes, id)
	for _, drain := range ledger.Node.Drains {
		if drain.Deadline != 0 {
			p.deadlines.add(deadline{at: drain.Deadline, drain: id})
		}
	}
}

// noteEnded sets the time of an instance's next attempt, if it is to have one.
func (p *Planner) noteEnded(in structs.Instance) {
	if previous, _ := p.committed.Waits(in); previous != nil {
		p.deadlines.add(deadline{at: lifecycle.RetryAt(previous), retry: in})
	}
}

// Step returns the commands to propose, in order. Call it again after each
// Observe, and at the time it names unless that is zero.
func (p *Planner) Step(now structs.Time) (commands []fsm.Command, wakeAt structs.Time) {
	for due := range p.deadlines.due(now) {
		if due.drain == 0 {
			p.changed.Retries, p.changed.Jobs = append(p.changed.Retries, due.retry), append(p.changed.Jobs, due.retry.Job)
		} else if late := lifecycle.Overstays(p.committed, p.committed.Ledger(due.drain).Node, now); len(late) > 0 {
			evict := &fsm.Evict{Node: due.drain, Allocations: late, Reason: structs.ReasonDrained}
			commands = append(commands, fsm.Command{Time: now, Op: evict})
		}
	}
	for len(p.inFlight) < maxInFlight {
		plan := p.schedule(now)
		if plan == nil {
			break
		}
		p.lastPlan++
		plan.Number = p.lastPlan
		command := fsm.Command{Time: now, Op: plan}
		p.inFlight, commands = append(p.inFlight, command), append(commands, command)
		if len(plan.Placements) < maxPlacements {
			break // what little is left is not worth a fork, if this commits first
		}
	}
	commands = append(commands, p.cleanUp(now)...)
	wakeAt = structs.Earliest(p.deadlines.next(), p.cleanUpAt)
	if len(p.inFlight) < maxInFlight { // or else a commit will wake it
		wakeAt = structs.Earliest(wakeAt, p.scheduler.WakeAt())
	}
	return commands, wakeAt
}

func (p *Planner) schedule(now structs.Time) *fsm.Plan {
	if at := p.scheduler.WakeAt(); len(p.changed.Jobs)+len(p.changed.Nodes) == 0 && (at == 0 || at > now) {
		return nil
	}
	p.scheduler.Sync(p.view(), now, p.changed, func(job structs.JobID, at structs.Time) {
		p.deadlines.add(deadline{at: at, retry: structs.Instance{Job: job, Task: -1}})
	})
	p.changed = scheduler.Changed{}
	return p.scheduler.Schedule(maxPlacements)
}

// view is the committed state with the plans in flight applied, by the same code
// that will apply them for real.
func (p *Planner) view() *fsm.State {
	if len(p.inFlight) == 0 {
		return p.committed
	}
	fork := p.committed.Fork()
	fork.Apply(p.committed.Index(), p.inFlight...)
	return fork.Snapshot()
}

// cleanUp drops old jobs, one batch at a time.
func (p *Planner) cleanUp(now structs.Time) []fsm.Command {
	if p.committed.Job(p.dropping) != nil {
		return nil
	}
	var expired []structs.JobID
	if expired, p.cleanUpAt = lifecycle.Expired(p.committed, now); len(expired) == 0 {
		return nil
	}
	p.dropping, p.cleanUpAt = expired[0], 0
	return []fsm.Command{{Time: now, Op: &fsm.DropJobs{Jobs: expired}}}
}
