package agent

import (
	"fmt"

	"github.com/muster/muster/structs"
)

// reconcile brings the allocations that have changed in line with the servers.
func (a *Agent) reconcile(now structs.Uptime) {
	// Those that must go come first, since they decide what may start.
	for _, alloc := range a.dirty {
		if alloc.launch == nil && a.applied > 0 && a.allocs[alloc.key] == alloc {
			a.discard(alloc)
		}
	}
	for _, alloc := range a.dirty {
		switch {
		case alloc.launch == nil:
		case alloc.run == nil:
			a.start(alloc)
		case alloc.live():
			a.supervise(alloc, now)
			a.tell(alloc, nil)
		default:
			a.tell(alloc, a.judge(alloc.run))
		}
	}
	a.dirty = nil
}

// discard deals with an allocation that is final on the servers.
func (a *Agent) discard(alloc *allocation) {
	if alloc.live() {
		if !alloc.superseded {
			alloc.superseded = true
			a.superseded++
		}
		a.kill(alloc, structs.ReasonNodeLost, "the servers had given this attempt up for lost")
		return
	}
	if alloc.run != nil {
		a.orders().Forget = append(a.orders().Forget, alloc.key)
	}
	if alloc.superseded {
		a.superseded--
		a.release()
	}
	delete(a.allocs, alloc.key)
}

func (a *Agent) start(alloc *allocation) {
	launch := alloc.launch
	switch {
	case launch.Started:
		a.tell(alloc, structs.NewOutcome(structs.ReasonNodeLost, nil, "its node no longer has any record of it", 0))
	case launch.Stop != structs.NoReason:
		a.tell(alloc, structs.NewOutcome(launch.Stop, nil, "it was stopped before it started", 0))
	case !a.lease.held() || !a.hasRoom(&launch.Grant) || a.gpus.faultOf(&launch.Grant) != nil:
		a.held = append(a.held, alloc)
	default:
		alloc.run = &Run{Key: alloc.key, Grant: launch.Grant}
		a.orders().Start = append(a.orders().Start, *launch)
	}
}

// hasRoom reports whether the earlier holders of a grant's resources are gone. The
// servers free nothing before a node says so, except when they take it for lost.
func (a *Agent) hasRoom(grant *structs.Grant) bool {
	if a.superseded == 0 {
		return true
	}
	ledger := structs.NewLedger(&a.node)
	for _, alloc := range a.allocs {
		if alloc.live() {
			ledger.Hold(&alloc.run.Grant)
		}
	}
	return ledger.Admits(grant)
}

// supervise stops a live run if the servers, its GPU or its time limit say so.
func (a *Agent) supervise(alloc *allocation, now structs.Uptime) {
	run, limit := alloc.run, alloc.launch.Job.Spec.TimeLimit
	ends := run.Began.Add(run.FrozenFor + limit)
	switch fault := a.gpus.faultOf(&run.Grant); {
	case run.Started == 0: // its start will be news
	case fault != nil:
		a.signal(alloc, structs.ReasonGPUFault, describe(fault))
	case alloc.launch.Stop != structs.NoReason:
		a.signal(alloc, alloc.launch.Stop, "")
	case limit == 0 || run.Frozen:
	case now >= ends:
		a.signal(alloc, structs.ReasonTimeLimit, fmt.Sprintf("it reached its time limit of %v", limit))
	default:
		a.nextLimit = structs.Earliest(a.nextLimit, ends)
	}
}

func (a *Agent) signal(alloc *allocation, reason structs.Reason, message string) {
	if !alloc.signalled {
		alloc.signalled = true
		a.orders().Stop = append(a.orders().Stop, Stop{alloc.key, reason, message})
	}
}

func (a *Agent) kill(alloc *allocation, reason structs.Reason, message string) {
	if !alloc.killed {
		alloc.killed = true
		a.orders().Kill = append(a.orders().Kill, Stop{alloc.key, reason, message})
	}
}

// judge says how a run ended, and takes the blame off a task that failed after
// something that was not its doing.
func (a *Agent) judge(run *Run) *structs.Outcome {
	end := run.End
	reason, message := end.Reason, end.Message
	// A peer's failure may be the echo of what happened here.
	if reason == structs.ReasonPeerFailed || reason == structs.ReasonExit && (end.ExitCode == nil || *end.ExitCode != 0) {
		if fault := a.gpus.faultOf(&run.Grant); fault != nil {
			reason, message = structs.ReasonGPUFault, describe(fault)
		} else if run.Thawed != 0 && end.Uptime != 0 && end.Uptime.Sub(run.Thawed) <= a.lease.length {
			// A framework's timeouts all fire at once after a pause.
			reason, message = structs.ReasonFrozen, "it ended just after a pause, while its node was out of touch with the servers"
		}
	}
	outcome := structs.NewOutcome(reason, end.ExitCode, message, end.At)
	outcome.Usage = end.Usage
	return outcome
}

// tell reports what the servers may not know yet: a start, or an outcome.
func (a *Agent) tell(alloc *allocation, outcome *structs.Outcome) {
	status := structs.AllocStatus{ID: alloc.key.Alloc, Outcome: outcome}
	if alloc.run != nil {
		status.Started = alloc.run.Started
	}
	news := outcome != nil && !alloc.toldEnd || status.Started != 0 && !alloc.toldStart && !alloc.launch.Started
	if news && a.applied > 0 {
		alloc.toldStart, alloc.toldEnd = true, outcome != nil
		a.up().Statuses = append(a.up().Statuses, status)
	}
}
