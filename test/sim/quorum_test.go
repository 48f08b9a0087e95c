package sim

import (
	"bytes"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/dispatch"
	"github.com/muster/muster/server/planner"
	"github.com/muster/muster/server/scheduler"
	"github.com/muster/muster/structs"
)

// quorum models Raft as one log that two replicas apply: the first entry by entry,
// and the second through a snapshot now and then.
type quorum struct {
	w        *world
	index    uint64
	replicas [2]*fsm.Machine
	state    *fsm.State
	leader   *leader // nil during an election
	// electAt is the earliest that there can be a leader again.
	electAt structs.Uptime
}

func newQuorum(w *world) *quorum {
	q := &quorum{w: w, replicas: [2]*fsm.Machine{fsm.New(), fsm.New()}}
	q.commit(fsm.Command{Time: w.wall(), Op: &fsm.Init{
		Cluster: structs.Cluster{Epoch: 1, NodeLease: lease, AllowSimulated: true},
		Admin:   fsm.AddUser{User: structs.User{Name: user, Account: user, Admin: true}},
	}})
	q.commit(fsm.Command{Op: &fsm.ApplyQueues{Queues: w.randomQueues()}})
	q.elect(0)
	return q
}

// commit applies one entry, from its encoded form.
func (q *quorum) commit(commands ...fsm.Command) (results []fsm.Result, changes *fsm.Changes) {
	var entry []byte
	for _, command := range commands {
		var err error
		entry, err = fsm.AppendCommand(entry, command)
		q.w.must(err)
	}
	q.index++
	for _, replica := range []*fsm.Machine{q.replicas[1], q.replicas[0]} {
		decoded, err := fsm.DecodeCommands(entry)
		q.w.must(err)
		results, changes = replica.Apply(q.index, decoded...)
	}
	before := q.state
	q.state = q.replicas[0].Snapshot()
	q.w.oracle.checkCommit(before, q.state, changes)
	return results, changes
}

// restoreReplica puts the second replica through a snapshot.
func (q *quorum) restoreReplica() {
	var snapshot bytes.Buffer
	q.w.must(q.replicas[1].Snapshot().Save(&snapshot))
	q.replicas[1] = fsm.New()
	q.w.must(q.replicas[1].Restore(&snapshot))
}

// elect deposes the leader, and makes another after the given time.
func (q *quorum) elect(after structs.Duration) {
	if old := q.leader; old != nil {
		// Some of what it proposed commits, though nobody hears that it has.
		for _, p := range old.proposals[:q.w.rand.IntN(len(old.proposals)+1)] {
			q.commit(p.command)
		}
		q.leader = nil
		for _, n := range q.w.nodes {
			if n.link != nil {
				n.link.Close()
			}
		}
	}
	q.electAt = max(q.electAt, q.w.now.Add(after))
	q.w.at(q.electAt, func() {
		if q.leader == nil && q.w.now >= q.electAt {
			q.w.tell("a leader is elected")
			q.leader = newLeader(q)
			q.leader.step()
		}
	})
}

// leader is one term.
type leader struct {
	*quorum
	planner  *planner.Planner
	dispatch *dispatch.Core
	alarm    alarm

	log       pipe
	proposals []proposal
	// What has committed, and the cores have yet to hear of.
	unseen []*fsm.Changes
}

type proposal struct {
	command fsm.Command
	done    func(fsm.Result)
}

func newLeader(q *quorum) *leader {
	l := &leader{
		quorum:   q,
		planner:  planner.New(q.state, scheduler.New(pick(q.w, 1, 2, 8), scheduler.Serially)),
		dispatch: dispatch.NewCore(q.w.now, q.state),
	}
	l.alarm.ring = l.during(l.step)
	return l
}

// during makes do happen only if this term lasts.
func (l *leader) during(do func()) func() {
	return func() {
		if l.leader == l {
			do()
		}
	}
}

func (l *leader) propose(command fsm.Command, done func(fsm.Result)) {
	command.Time = l.w.wall()
	l.proposals = append(l.proposals, proposal{command, done})
	l.log.deliver(l.w, l.during(l.commitSome))
}

func (l *leader) commitSome() {
	if len(l.proposals) == 0 {
		return
	}
	n := 1 + l.w.rand.IntN(len(l.proposals))
	batch := l.proposals[:n]
	l.proposals = l.proposals[n:]
	commands := make([]fsm.Command, n)
	for i, p := range batch {
		commands[i] = p.command
	}
	results, changes := l.commit(commands...)
	l.unseen = append(l.unseen, changes)
	l.w.after(l.w.latency(), l.during(l.step))
	for i, p := range batch {
		if p.done != nil {
			p.done(results[i])
		}
	}
}

// catchUp reads the feed, which now and then has overrun.
func (l *leader) catchUp() {
	if len(l.unseen) > 0 && l.w.chance(50) {
		l.planner.Restart(l.state)
		l.dispatch.Restart(l.w.now, l.state)
	} else {
		l.planner.Observe(l.state, l.unseen)
		l.dispatch.Observe(l.w.now, l.state, l.unseen)
	}
	l.unseen = nil
}

// handle gives dispatch one event.
func (l *leader) handle(event func(*dispatch.Core)) {
	l.catchUp()
	event(l.dispatch)
	l.step()
}

func (l *leader) step() {
	l.catchUp()
	commands, planAt := l.planner.Step(l.w.wall())
	for _, command := range commands {
		l.propose(command, nil)
	}
	effects := l.dispatch.Step(l.w.now)
	for _, op := range effects.Contacts {
		l.propose(fsm.Command{Op: op}, nil)
	}
	for _, id := range effects.Lose {
		l.w.tell("the leader gives up on node %s", l.state.Ledger(id).Node.Name)
		l.propose(fsm.Command{Op: &fsm.LoseNode{Node: id}}, nil)
	}
	if effects.Confirm {
		l.w.after(l.w.latency(), l.during(func() { l.handle((*dispatch.Core).Confirmed) }))
	}
	wakeAt := effects.WakeAt
	if planAt != 0 {
		wakeAt = min(wakeAt, structs.Uptime(planAt.Sub(dawn)))
	}
	l.alarm.set(l.w, wakeAt)
}
