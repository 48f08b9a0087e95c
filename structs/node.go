package structs

import (
	"fmt"
	"slices"
)

// Node is a machine that runs tasks, as the cluster knows it.
type Node struct {
	ID    NodeID
	Agent AgentID // the only client that may speak for it
	NodeProfile

	Presence Presence
	Since    Time // when Presence last changed

	Drains []Drain
	Faults []GPUFault // at most one for each GPU, which stays out until it is resumed

	// Revised is the cluster's newest allocation when this record last changed.
	// Those up to it may hold more than the node now offers.
	Revised AllocID
	// Away says that it is up and yet not connected. What it runs may be running still, but
	// what it was given now would only wait.
	Away bool
}

// NodeProfile is what a client says about its node each time it connects.
type NodeProfile struct {
	Name     string
	Address  string // the IP that other nodes' tasks reach it on
	Hardware Hardware
	Ports    Range
	Labels   map[string]string
	// Owner is the UNIX account of a client that is not root, and so can run
	// only that account's work.
	Owner string
	// Unenforced names what the client cannot enforce there, and why.
	Unenforced []Unenforced
	Simulated  bool
	Version    string
}

// DefaultPorts is what a node offers unless told otherwise. It is below the range
// from which Linux takes the ports of outgoing connections.
var DefaultPorts = Range{First: 20000, Last: 29999}

// Unenforced is one kind of isolation that a node lacks.
type Unenforced struct {
	What string `json:"what"` // "cpuset", "memory", "devices", "pids", "freezer" or "accounts"
	Why  string `json:"why"`
}

// Presence says whether a node's client is in touch.
type Presence uint8

// A node is up while it may hold a lease. One that was removed keeps its record,
// so that its finished allocations can still name it.
const (
	NodeUp Presence = iota
	NodeDown
	NodeRemoved
)

// Drain closes a node, or one of its GPUs, to new work.
type Drain struct {
	GPU      GPUID // empty for the whole node
	Deadline Time  // when work that is still there is requeued; zero waits for it
}

// Covers reports whether the drain is waiting for the holder of g to leave.
func (d Drain) Covers(g *Grant) bool { return d.GPU == "" || g.HasGPU(d.GPU) }

// Draining reports whether gpu has a drain of its own, or for the empty id
// whether the whole node has.
func (n *Node) Draining(gpu GPUID) bool {
	return slices.ContainsFunc(n.Drains, func(d Drain) bool { return d.GPU == gpu })
}

// Fault returns the evidence against gpu, if there is any.
func (n *Node) Fault(gpu GPUID) (GPUFault, bool) {
	for _, fault := range n.Faults {
		if fault.GPU == gpu {
			return fault, true
		}
	}
	return GPUFault{}, false
}

// Open reports whether the node takes new work.
func (n *Node) Open() bool { return n.Presence == NodeUp && !n.Away && !n.Draining("") }

// GPUOpen reports whether gpu is neither drained nor faulty.
func (n *Node) GPUOpen(gpu GPUID) bool {
	_, faulty := n.Fault(gpu)
	return !faulty && !n.Draining(gpu)
}

// Validate checks a profile before it is stored.
func (p *NodeProfile) Validate() error {
	if err := CheckName(p.Name); err != nil {
		return fmt.Errorf("node name: %w", err)
	}
	if p.Ports.First < 1 || p.Ports.Last > MaxPort || p.Ports.First > p.Ports.Last {
		return fmt.Errorf("node %s: %d-%d is not a range of ports", p.Name, p.Ports.First, p.Ports.Last)
	}
	if err := p.Hardware.Validate(); err != nil {
		return fmt.Errorf("node %s: %w", p.Name, err)
	}
	return nil
}
