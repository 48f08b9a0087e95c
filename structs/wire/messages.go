// Package wire is the protocol between a node's client and the leader.
//
// The client dials any server with mutual TLS and the ALPN name [Protocol], and
// multiplexes the connection. It opens one stream, the control stream, and sends
// a [Hello]. After the [Greeting], that stream carries [Up] and [Down] messages.
// The leader opens a further stream for each [Request].
//
// Nothing is acknowledged or resent. When anything goes wrong the connection is
// dropped, and the next one starts from the full truth on both sides.
package wire

import (
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
)

// Protocol is the ALPN name of the node protocol.
const Protocol = "muster-node"

// Hello opens the control stream.
type Hello struct {
	Profile structs.NodeProfile
	// Process is random, and tells a client that dials again from a copy of it.
	Process uint64
}

// Greeting answers a Hello. If Leader and Refusal are empty and Node is zero,
// there is no leader just now.
type Greeting struct {
	Node    structs.NodeID
	Epoch   structs.Epoch
	Lease   structs.Duration
	Servers []string // every server's address, to remember

	Leader  string // dial this server instead
	Refusal string // why the node cannot join
	Removed bool   // the refusal is for good, so the node should end what it still runs

	TaskKey identity.TaskKey
}

// Down is a message from the leader.
type Down struct {
	Update  *Update
	Renewal *Renewal
	Servers []string // in place of those of the Greeting
}

// Update changes the set of allocations that a node should have.
type Update struct {
	// Number counts the updates on this connection, from 1.
	Number uint64
	// Full is set on the first, and on any other that lists every assignment.
	// Whatever it does not list is removed.
	Full bool
	// Jobs has the job of each of Assigned.
	Jobs     []Job
	Assigned []Assignment // new or changed
	// Removed are final on the servers: the node kills what is left, and forgets
	// them.
	Removed []structs.AllocID
	// FaultyGPUs is the GPUs that the servers hold a fault against.
	FaultyGPUs []structs.GPUID
}

// Job is what a node needs to know of a job.
type Job struct {
	ID      structs.JobID
	Account string
	Spec    *structs.JobSpec
	// Output is the folder that all its instances and attempts share, or empty if the
	// cluster has no storage.
	Output string
	// Leader is where the leader task's first instance was last placed, or nil.
	Leader *structs.Member
	// Round counts a gang's starts, from 1, and Members lists those that started this
	// one, in order of task and index.
	Round   int
	Members []structs.Member
}

// Assignment is one live allocation, as the servers know it.
type Assignment struct {
	ID structs.AllocID
	structs.Instance
	Attempt int
	Count   int // of its task's instances
	Grant   structs.Grant
	Started bool           // the servers have heard that it started
	Stop    structs.Reason // why to stop it, once they want that
}

// Renewal answers a Heartbeat. Once the node has applied the update with this
// Number, its lease runs until Sent plus the cluster's lease.
type Renewal struct {
	Sent   structs.Uptime
	Number uint64
}

// Up is a message from a node.
type Up struct {
	Heartbeat *Heartbeat
	Statuses  []structs.AllocStatus
	Faults    []structs.GPUFault
	// Samples go no further than the leader's memory.
	Samples []Sample
}

// Heartbeat asks for a Renewal.
type Heartbeat struct {
	Sent structs.Uptime // on the node's clock
}

// Sample is a live allocation's use so far.
type Sample struct {
	ID    structs.AllocID
	Usage structs.Usage
}

// Request opens a stream from the leader to a node, which sends a [Response] and
// then the data.
type Request struct {
	Logs    *LogRequest
	Session *SessionRequest
	Copy    *CopyRequest // answered [InParts]

	// A node asks these of the leader in the same way.
	Upload *UploadRequest // answered [InParts]
	Tails  []Tail
}

// Response precedes the data that was requested.
type Response struct {
	Error string
}

// LogRequest asks for an allocation's output, as encoded view.LogChunks. The last
// is a view.LogEnd, unless the stream broke.
type LogRequest struct {
	Epoch  structs.Epoch
	Alloc  structs.AllocID
	Offset int64 // the Next of the last chunk already seen
	Tail   int   // with no Offset, start this many lines from the end; 0 for all
	Follow bool  // go on until the allocation has ended, even if it is yet to start
}
