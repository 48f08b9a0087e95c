// Package agent is the core of a client: it makes one node match its assignments,
// and says truthfully what became of them.
//
// It has no clock and does no I/O. Its caller feeds it events, calls [Agent.Step],
// and carries out the effects.
package agent

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

// Agent reconciles one node.
type Agent struct {
	node  structs.Node // only its profile is set
	epoch structs.Epoch
	lease lease
	// applied is the number of the last update on this connection. At zero, the
	// agent does not know what it should have.
	applied uint64

	allocs map[Key]*allocation
	dirty  []*allocation // to look at in the next step
	held   []*allocation // waiting for a lease, for room, or for word of a faulty GPU
	// superseded counts the live runs that the servers have given up for lost.
	superseded int
	nextLimit  structs.Uptime // no time limit ends before this; zero if there is none

	gpus    gpuHealth
	effects Effects
}

// allocation joins what the servers want with what the machine has.
type allocation struct {
	key    Key
	launch *Launch // nil if it is not assigned, or not known to be
	run    *Run    // nil if it has not been started
	// What has been done about it, so that nothing is done twice.
	signalled, killed, superseded bool
	toldStart, toldEnd            bool // on this connection

	idle *idleness // nil unless it has an idle timeout, and has been sampled
}

func (a *allocation) live() bool { return a.run != nil && a.run.End == nil }

// Effects are what the caller of [Agent.Step] must do.
type Effects struct {
	Orders *Orders  // for the machine
	Up     *wire.Up // for the leader
	Redial bool     // the leader has gone quiet: drop the connection
	WakeAt structs.Uptime
}

// New returns the agent of a node, given its machine's first news.
func New(profile structs.NodeProfile, first News) *Agent {
	a := &Agent{node: structs.Node{NodeProfile: profile}, allocs: map[Key]*allocation{}}
	a.Observe(first)
	return a
}

// Connected starts a connection to the leader.
func (a *Agent) Connected(now structs.Uptime, greeting wire.Greeting) {
	a.epoch, a.applied = greeting.Epoch, 0
	a.lease.connect(now, greeting.Lease)
}

// Disconnected ends it. The lease runs on.
func (a *Agent) Disconnected() {
	a.applied, a.effects.Up = 0, nil
	a.lease.disconnect()
}

// Dismiss ends every run, because the node has been removed.
func (a *Agent) Dismiss() { a.update(&wire.Update{Number: 1, Full: true}) }

// Idle reports whether the node has no allocation left.
func (a *Agent) Idle() bool { return len(a.allocs) == 0 }

// Receive takes a message from the leader.
func (a *Agent) Receive(now structs.Uptime, down *wire.Down) {
	a.checkLease(now)
	if u := down.Update; u != nil {
		if u.Number != a.applied+1 {
			a.effects.Redial = true
			return
		}
		a.update(u)
	}
	// What the servers gave up for lost is killed before the lease thaws anything.
	if r := down.Renewal; r != nil && r.Number <= a.applied && a.lease.renew(now, r.Sent) {
		a.orders().Lease = a.lease.until
		a.release()
	}
}

func (a *Agent) update(u *wire.Update) {
	if u.Full {
		for _, alloc := range a.inOrder() {
			alloc.launch, alloc.toldStart, alloc.toldEnd = nil, false, false
			a.dirty = append(a.dirty, alloc)
		}
	}
	a.applied = u.Number
	jobs := make(map[structs.JobID]wire.Job, len(u.Jobs))
	for _, job := range u.Jobs {
		jobs[job.ID] = job
	}
	for _, assignment := range u.Assigned {
		alloc := a.touch(Key{a.epoch, assignment.ID})
		alloc.launch = &Launch{Epoch: a.epoch, Job: jobs[assignment.Job], Assignment: assignment}
	}
	for _, id := range u.Removed {
		a.touch(Key{a.epoch, id}).launch = nil
	}
	a.hearOfGPUs(u)
}

// Observe takes the machine's news.
func (a *Agent) Observe(news News) {
	for _, fault := range news.Faults {
		a.noteFault(fault)
	}
	for _, run := range news.Runs {
		a.touch(run.Key).run = &run
	}
	for _, sample := range news.Samples {
		if alloc := a.allocs[sample.Key]; alloc != nil && alloc.live() {
			a.noteSample(alloc, sample.Usage)
			a.checkIdle(alloc, &sample)
		}
	}
}

// Step says what to do after a batch of events, or at the last WakeAt unless that
// was zero.
func (a *Agent) Step(now structs.Uptime) Effects {
	a.checkLease(now)
	if a.nextLimit != 0 && now >= a.nextLimit {
		a.nextLimit, a.dirty = 0, append(a.dirty, a.inOrder()...)
	}
	a.reconcile(now)

	switch a.lease.beat(now) {
	case sendHeartbeat:
		a.up().Heartbeat = &wire.Heartbeat{Sent: now}
	case giveUp:
		a.effects.Redial = true
	case keepWaiting:
	}
	effects := a.effects
	effects.WakeAt, a.effects = structs.Earliest(a.lease.wakeAt(), a.nextLimit), Effects{}
	return effects
}

// checkLease freezes the node when its lease has ended. The keeper does so too, in
// case the agent cannot.
func (a *Agent) checkLease(now structs.Uptime) {
	if !a.lease.expire(now) {
		return
	}
	a.orders().Freeze, a.orders().Lease = true, 0
	for _, alloc := range a.allocs {
		if alloc.live() {
			alloc.run.Frozen = true // its time limit stops now, and not when the machine answers
		}
	}
}

// touch marks an allocation for the next step, and adds it if it is new.
func (a *Agent) touch(key Key) *allocation {
	alloc := a.allocs[key]
	if alloc == nil {
		alloc = &allocation{key: key}
		a.allocs[key] = alloc
	}
	a.dirty = append(a.dirty, alloc)
	return alloc
}

// release looks again at the allocations that could not start.
func (a *Agent) release() { a.dirty, a.held = append(a.dirty, a.held...), nil }

// inOrder lists the allocations, oldest first, so that a simulation repeats.
func (a *Agent) inOrder() []*allocation {
	return slices.SortedFunc(maps.Values(a.allocs), func(x, y *allocation) int {
		return cmp.Or(cmp.Compare(x.key.Epoch, y.key.Epoch), cmp.Compare(x.key.Alloc, y.key.Alloc))
	})
}

func (a *Agent) orders() *Orders {
	if a.effects.Orders == nil {
		a.effects.Orders = &Orders{}
	}
	return a.effects.Orders
}

func (a *Agent) up() *wire.Up {
	if a.effects.Up == nil {
		a.effects.Up = &wire.Up{}
	}
	return a.effects.Up
}
