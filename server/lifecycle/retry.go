// Package lifecycle says when things are due: another attempt, the end of a drain,
// the clean-up of old jobs. Each answer is a pure function of the state, so a new
// leader needs nothing else to rebuild its deadlines.
package lifecycle

import "github.com/muster/muster/structs"

// The pause before another attempt doubles with each quick failure, which bounds
// the Raft writes that a crash loop can cause.
const (
	firstBackoff = structs.Second
	maxBackoff   = 5 * structs.Minute
	// healthyRun is long enough that a failure after it is no crash loop.
	healthyRun = 10 * structs.Minute
)

// RetryAt is when an instance may start again, given its last attempt.
func RetryAt(previous *structs.Allocation) structs.Time {
	ended := previous.Outcome.At
	var earlierFailures int
	switch {
	case previous.Started != 0 && ended.Sub(previous.Started) >= healthyRun:
		return ended
	case previous.State == structs.AllocFailed:
		earlierFailures = previous.Failures
	case previous.Outcome.Reason == structs.ReasonNodeFault:
		earlierFailures = previous.Attempt - 1
	default:
		return ended
	}
	return ended.Add(backoff(earlierFailures))
}

// GangRetryAt is when a gang that waits may start again.
func GangRetryAt(gang *structs.Gang) structs.Time {
	switch cause := gang.Cause; {
	case cause == nil:
		return 0
	case cause.Outcome.Reason == structs.ReasonNodeFault:
		return cause.Outcome.At.Add(backoff(gang.Round - 1))
	case cause.Outcome.State.Interrupted():
		return 0
	default:
		return cause.Outcome.At.Add(backoff(gang.Failures - 1))
	}
}

func backoff(earlierFailures int) structs.Duration {
	return min(firstBackoff<<min(earlierFailures, 16), maxBackoff)
}

// Avoid names the node that the next attempt should use only as a last resort, or
// none.
func Avoid(previous *structs.Allocation) structs.NodeID {
	if reason := previous.Outcome.Reason; reason == structs.ReasonNodeFault || reason == structs.ReasonStartFailed {
		return previous.Node
	}
	return 0
}
