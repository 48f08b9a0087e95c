package agent

import (
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/wire"
)

// Orders are what the agent asks of its machine, real or simulated. The machine
// carries them out in the order of the fields, and answers with [News]. An order
// about a run that has ended, or that the machine does not know, does nothing.
type Orders struct {
	// Kill ends runs at once. A frozen run is killed first and thawed after, so
	// that it never runs again.
	Kill []Stop
	// Freeze pauses every run, because the lease has ended.
	Freeze bool
	// Lease, unless zero, thaws every run and lets them go on until this moment.
	// The machine freezes them then, whether or not the agent is there to ask.
	Lease structs.Uptime
	// Stop signals runs, and kills them when their task's grace is over.
	Stop []Stop
	// Forget drops the records of runs that have ended. Their logs stay.
	Forget []Key
	// Start starts runs. The machine remembers each from before its first
	// instruction until it is told to forget, through any crash or reboot.
	Start []Launch
	// TrustGPUs says that an operator has put these faulty GPUs back, so that a
	// fault which is still there is news again.
	TrustGPUs []structs.GPUID
}

// Key names a run. Allocation ids repeat across epochs.
type Key struct {
	Epoch structs.Epoch
	Alloc structs.AllocID
}

// Launch is all that is needed to start a run.
type Launch struct {
	Epoch structs.Epoch
	Job   wire.Job
	wire.Assignment
	Access *Access // added by the client, on the way to the machine
}

// Access is what a node's tasks need in order to call the servers.
type Access struct {
	Servers []string
	CA      string
	Node    structs.NodeID
	Key     identity.TaskKey
}

// Key names the run that l starts.
func (l *Launch) Key() Key { return Key{l.Epoch, l.ID} }

// TaskSpec is the task that l is an instance of.
func (l *Launch) TaskSpec() *structs.TaskSpec { return &l.Job.Spec.Tasks[l.Task] }

// Stop ends one run for a reason. The machine keeps the first reason that it is
// given while the main process lives, and returns it in the run's [End].
type Stop struct {
	Key     Key
	Reason  structs.Reason
	Message string
}

// News is what has happened on a machine.
type News struct {
	// Runs has each run that started, froze, thawed or ended, as it is now. A
	// machine's first news has every run that it remembers.
	Runs    []Run
	Samples []Sample
	Faults  []structs.GPUFault
}

// Run is a machine's record of one allocation that it was told to start.
type Run struct {
	Key   Key
	Grant structs.Grant

	Started structs.Time   // zero if its process never started
	Began   structs.Uptime // the same moment

	Frozen    bool
	FrozenFor structs.Duration // in all pauses that have ended
	Thawed    structs.Uptime   // the end of the last pause, or zero

	End *End // nil while any of its processes is left
}

// End is how a run ended.
type End struct {
	At     structs.Time
	Uptime structs.Uptime // the same moment; zero if it was before a reboot
	// ExitCode is as a shell reports it, so 127 and 126 for a command that is
	// missing or cannot be run. It is nil if no process was seen to end.
	ExitCode *int
	// Reason is that of a Stop, else what the machine saw: ReasonExit,
	// ReasonStartFailed, ReasonOutOfMemory, ReasonNodeFault or ReasonNodeLost.
	Reason  structs.Reason
	Message string
	Usage   *structs.Usage
}

// Sample is a live run's use so far.
type Sample struct {
	Key   Key
	Usage structs.Usage
	At    structs.Uptime

	// These only grow, and only their growth between two samples means anything.
	GPUBusy, GPUWatched structs.Duration // summed over its GPUs
	Traffic             uint64           // through its sessions
}
