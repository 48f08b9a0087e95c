package query

import (
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func present(ledger *structs.Ledger) bool { return ledger.Node.Presence != structs.NodeRemoved }

// FindNode finds the ledger of a node that has not been removed.
func (r Reader) FindNode(name string) (*structs.Ledger, error) {
	if ledger := r.State.LedgerNamed(name); ledger != nil && present(ledger) {
		return ledger, nil
	}
	return nil, notFound("there is no node %q: `muster nodes` lists them", name)
}

// FindGPU finds a GPU by its id or its position. The empty name stands for the
// whole node, as the empty id does.
func FindGPU(node *structs.Node, name string) (structs.GPUID, error) {
	gpus := node.Hardware.GPUs
	at := slices.IndexFunc(gpus, func(gpu structs.GPU) bool { return strings.EqualFold(string(gpu.ID), name) })
	position, err := strconv.ParseUint(name, 10, 64)
	_, faulty := node.Fault(structs.GPUID(name))
	switch {
	case at >= 0:
		return gpus[at].ID, nil
	case err == nil && position < uint64(len(gpus)):
		return gpus[position].ID, nil
	case name == "", faulty, node.Draining(structs.GPUID(name)): // a GPU that has vanished can still be resumed
		return structs.GPUID(name), nil
	}
	return "", notFound("node %s has no GPU %q: `muster node status %[1]s` lists its GPUs", node.Name, name)
}

// Nodes returns a page of nodes, in the order that they first joined. After the
// last page, next is 0.
func (r Reader) Nodes(from structs.NodeID, limit int) (nodes []view.Node, next structs.NodeID) {
	nodes, following := page(r.State.Ledgers(from), limit, present, r.listedNode)
	if following != nil {
		next = following.Node.ID
	}
	return nodes, next
}

// Node shows a node with those of its live allocations that the caller may see.
func (r Reader) Node(ledger *structs.Ledger) view.Node {
	shown := r.listedNode(ledger)
	for alloc := range r.State.Live(ledger.Node.ID) {
		if job := r.State.Job(alloc.Job); r.Caller.ActsFor(job.User) {
			shown.Allocations = append(shown.Allocations, r.Allocation(job, alloc))
		}
	}
	return shown
}

func (r Reader) listedNode(ledger *structs.Ledger) view.Node {
	node, hardware := ledger.Node, &ledger.Node.Hardware
	shown := view.Node{
		Name: node.Name, State: nodeState(ledger), Since: node.Since.UTC(), Address: node.Address, Version: node.Version,
		Away: node.Away && node.Presence == structs.NodeUp, Simulated: node.Simulated, Owner: node.Owner, Labels: node.Labels, Unenforced: node.Unenforced,
		CPUs: hardware.CPUs, CPUsHeld: structs.MilliCPU(hardware.CPUs.Len())*structs.WholeCPU - ledger.FreeCPU(), Pool: ledger.Pool,
		MemoryBytes: int64(hardware.Memory()), Live: ledger.Allocations,
		NUMA: make([]view.NodeNUMA, len(hardware.NUMA)), GPUs: make([]view.NodeGPU, len(hardware.GPUs)),
	}
	for _, drain := range node.Drains {
		if drain.GPU == "" {
			shown.DrainDeadline = drain.Deadline.UTC()
		}
	}
	for i := range hardware.NUMA {
		held := int64(hardware.NUMA[i].Memory - ledger.Memory[i])
		shown.NUMA[i] = view.NodeNUMA{NUMA: view.NewNUMA(&hardware.NUMA[i]), MemoryHeldBytes: held}
		shown.MemoryHeldBytes += held
	}
	for i := range hardware.GPUs {
		shown.GPUs[i] = newGPU(node, &hardware.GPUs[i], ledger.GPUs[i])
	}
	return shown
}

func nodeState(ledger *structs.Ledger) view.NodeState {
	switch {
	case ledger.Node.Presence != structs.NodeUp:
		return view.NodeDown
	case !ledger.Node.Draining(""):
		return view.NodeReady
	case ledger.Allocations > 0:
		return view.NodeDraining
	default:
		return view.NodeDrained
	}
}

func newGPU(node *structs.Node, gpu *structs.GPU, free structs.MilliGPU) view.NodeGPU {
	// A GPU that is out offers nothing, so what is held of it shows as less than that.
	shown := view.NodeGPU{GPU: view.NewGPU(gpu), Held: -free}
	switch fault, faulty := node.Fault(gpu.ID); {
	case faulty:
		shown.State, shown.Evidence = view.GPUFaulty, fault.Evidence
	case !node.Draining(gpu.ID):
		shown.State, shown.Held = view.GPUReady, structs.WholeGPU-free
	case shown.Held > 0:
		shown.State = view.GPUDraining
	default:
		shown.State = view.GPUDrained
	}
	return shown
}
