package agent

import (
	"fmt"

	"github.com/muster/muster/structs"
)

// Use of one CPU or one GPU counts as work from this part of the time between two
// samples. A notebook's server that nobody uses stays below it.
const busyOneIn = 50

// idleness is what an agent has itself seen of a run's doing nothing. So a restart
// begins the count again, and never shortens it.
type idleness struct {
	last  Sample
	awake structs.Uptime // the time of last, less all the time spent frozen
	since structs.Uptime // on the same clock, when it was last seen to work
}

// checkIdle stops a run that has done nothing for its task's idle timeout.
func (a *Agent) checkIdle(alloc *allocation, sample *Sample) {
	run := alloc.run
	if alloc.launch == nil || run.Frozen || sample.At < run.Thawed {
		return
	}
	timeout, awake := alloc.launch.TaskSpec().IdleTimeout, sample.At.Add(-run.FrozenFor)
	if timeout == 0 {
		return
	}
	if alloc.idle == nil {
		alloc.idle = &idleness{*sample, awake, awake}
		return
	}
	idle := alloc.idle
	what, quiet := judgeUse(&run.Grant, &idle.last, sample, awake.Sub(idle.awake))
	if idle.last, idle.awake = *sample, awake; !quiet {
		idle.since = awake
	} else if awake.Sub(idle.since) >= timeout {
		a.signal(alloc, structs.ReasonIdle, fmt.Sprintf("%s idle for its idle_timeout of %v, with no traffic through exec or forward", what, timeout))
	}
}

// judgeUse says what there is to go by between two samples, and whether it was quiet.
// A job that hangs often spins on its CPUs, so those count only where the GPUs' use is
// not known, or not known to be the task's own.
func judgeUse(grant *structs.Grant, before, now *Sample, elapsed structs.Duration) (what string, quiet bool) {
	cpu := now.Usage.CPUTime-before.Usage.CPUTime <= elapsed/busyOneIn
	gpu := now.GPUBusy-before.GPUBusy <= elapsed/busyOneIn
	unvisited := now.Traffic == before.Traffic
	switch {
	case len(grant.GPUs) == 0 || now.GPUWatched == before.GPUWatched:
		return "its CPUs were", unvisited && cpu
	case !grant.GPUs[0].Share.Whole():
		return "its CPUs and its share of a GPU were", unvisited && cpu && gpu
	default:
		return "its GPUs were", unvisited && gpu
	}
}
