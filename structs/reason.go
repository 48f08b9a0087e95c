package structs

// Reason is the cause of a final state.
type Reason uint8

// The reasons.
const (
	NoReason             Reason = iota
	ReasonExit                  // the main process ended by itself
	ReasonStartFailed           // the command, account or folder is wrong
	ReasonOutOfMemory           // it went over its own limit
	ReasonOutOfGPUMemory        // it went over its share of a GPU
	ReasonTimeLimit
	ReasonCancelled
	ReasonDrained
	ReasonGPUFault
	ReasonNodeLost         // the lease ran out, the keeper died or the machine rebooted
	ReasonNodeFault        // the node could not start it, or killed it below its limit
	ReasonFrozen           // it failed soon after a pause that Muster imposed
	ReasonPeerFailed       // another member of its gang failed or was interrupted
	ReasonJobEnded         // its job's leader, or all but the helpers, had ended
	ReasonIdle             // nothing went on in it for its idle_timeout
	ReasonDependencyFailed // of a job: one that it was to run after did not succeed
	ReasonPreempted        // for a guarantee, a higher priority or a reservation
)

var reasons = names[Reason]{
	"", "exit", "start_failed", "out_of_memory", "out_of_gpu_memory", "time_limit",
	"cancelled", "drained", "gpu_fault", "node_lost", "node_fault", "frozen",
	"peer_failed", "job_ended", "idle", "dependency_failed", "preempted",
}

// State is the final state of an allocation that ended for this reason, and did
// not succeed.
func (r Reason) State() AllocState {
	switch r {
	case ReasonCancelled, ReasonPeerFailed, ReasonJobEnded:
		return AllocCancelled
	case ReasonDrained, ReasonPreempted:
		return AllocPreempted
	case ReasonGPUFault, ReasonNodeLost, ReasonNodeFault, ReasonFrozen:
		return AllocLost
	default:
		return AllocFailed
	}
}

func (r Reason) String() string { return reasons.of(r) }

// MarshalText implements [encoding.TextMarshaler].
func (r Reason) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Reason) UnmarshalText(text []byte) error { return reasons.parse(text, r) }
