package structs

// Allocation is one attempt of one instance, on one node.
type Allocation struct {
	ID AllocID
	Instance
	Version  int // of the job's spec
	Attempt  int // from 1
	Failures int // earlier attempts that spent a retry

	Node  NodeID
	Grant Grant

	State AllocState
	// Stop is why the servers want it stopped, once they do.
	Stop    Reason
	Created Time
	Started Time
	Outcome *Outcome // set when State is final

	GPUModel string // which it is counted under, whatever becomes of its node
	// OnNotice says that it runs on capacity that was reserved for another job, and can be
	// preempted for that.
	OnNotice bool
}

// Holdings is what the allocation counts as.
func (a *Allocation) Holdings() Holdings { return NewHoldings(a.Grant.Amounts(), a.GPUModel) }

// Outcome is how an allocation ended.
type Outcome struct {
	State  AllocState
	Reason Reason
	// ExitCode is as a shell reports it, 128 plus the number for a signal. It is
	// nil if no process was seen to end.
	ExitCode *int
	Message  string
	At       Time
	Usage    *Usage
}

// NewOutcome derives the state from the reason. An exit with code 0 is the only
// way to succeed.
func NewOutcome(reason Reason, exitCode *int, message string, at Time) *Outcome {
	state := reason.State()
	if reason == ReasonExit && exitCode != nil && *exitCode == 0 {
		state = AllocSucceeded
	}
	return &Outcome{State: state, Reason: reason, ExitCode: exitCode, Message: message, At: at}
}

// AllocStatus is a node's word that an allocation has started, has ended, or both.
type AllocStatus struct {
	ID      AllocID
	Started Time     // zero if it never did
	Outcome *Outcome // nil while any of its processes is left
}

// AllocState only ever advances.
type AllocState uint8

// The states, in the order that they can follow one another.
const (
	AllocStarting AllocState = iota
	AllocRunning
	AllocStopping
	AllocSucceeded
	AllocFailed    // by the task's own doing
	AllocCancelled // by its user, or because its job no longer needed it
	AllocPreempted // Muster took its place back
	AllocLost      // its node or its hardware let it down
)

var allocStates = names[AllocState]{"starting", "running", "stopping", "succeeded", "failed", "cancelled", "preempted", "lost"}

// Final reports whether none of the allocation's processes is left.
func (s AllocState) Final() bool { return s >= AllocSucceeded }

// Interrupted reports whether the allocation ended through no doing of its task
// or its user.
func (s AllocState) Interrupted() bool { return s == AllocPreempted || s == AllocLost }

func (s AllocState) String() string { return allocStates.of(s) }

// MarshalText implements [encoding.TextMarshaler].
func (s AllocState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *AllocState) UnmarshalText(text []byte) error { return allocStates.parse(text, s) }
