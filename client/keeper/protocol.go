// Package keeper is the one process on a node that is parent to all its tasks.
//
// It outlives the agent, so that restarting that stops nothing, and it freezes
// the tasks when their lease ends whether or not the agent is there. It knows
// nothing of jobs: it takes finished descriptions of processes. [Main] is the
// keeper's side, and [Connect] the agent's.
package keeper

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/client/logs"
	"github.com/muster/muster/structs"
)

// The files in a keeper's folder.
const (
	socketFile      = "socket"
	guestSocketFile = "guests"
	lockFile        = "lock" // held for as long as a keeper lives
	cgroupsFile     = "cgroups"
	willFile        = "will"
	logFile         = "log"
)

// Greeting is the keeper's first message to an agent.
type Greeting struct {
	// Lineage stays the same for as long as no record of a run has been lost. A
	// run that was meant for this lineage, and is not among Runs, never started.
	Lineage string
	Layout  isolate.Layout
	Runs    []agent.Run
}

// Orders are [agent.Orders] with the starts worked out. A start waits for a
// lease.
type Orders struct {
	Kill   []agent.Stop
	Freeze bool
	Lease  structs.Uptime
	Stop   []agent.Stop
	Forget []agent.Key
	Start  []*Process
}

// Process describes a run, leaving nothing to look up or decide.
type Process struct {
	Key     agent.Key
	Grant   structs.Grant
	Program isolate.Program
	Limits  isolate.Limits

	Log     logs.Log
	Notices []string // to begin the log with

	Signal syscall.Signal
	Shell  bool // the program is sh -c, so Signal is for its children
	Grace  structs.Duration

	Stdout, Stderr string // files that the streams also go to, if any
}

// Report is what has happened since the last one.
type Report struct {
	Runs    []agent.Run
	Samples []Sample
}

// Sample is a live run's use of CPU and memory so far.
type Sample struct {
	agent.Sample
	PIDs []int // only for a run with GPUs
}

// Name names a run's cgroups and folders.
func Name(key agent.Key) string { return fmt.Sprintf("%x-%d", key.Epoch, key.Alloc) }

// Uptime reads the clock that leases are measured on.
func Uptime() structs.Uptime {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every Linux has it
	return structs.Uptime(now.Nano())
}

// EndNow is the end of a run in which no process was seen to end.
func EndNow(reason structs.Reason, message string) *agent.End {
	return &agent.End{At: structs.Now(), Uptime: Uptime(), Reason: reason, Message: message}
}
