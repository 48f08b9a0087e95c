package fsm

import (
	"slices"

	"github.com/muster/muster/structs"
)

// RegisterNode adds a node, or marks it as up with a new profile. The name of a
// node that is down or removed can pass to another client.
type RegisterNode struct {
	Agent   structs.AgentID
	Profile structs.NodeProfile
}

func (op *RegisterNode) apply(m *Machine) Result {
	s := &m.state
	name := op.Profile.Name
	if err := op.Profile.Validate(); err != nil {
		return refuse(ErrInvalid, "%v", err)
	}
	if op.Profile.Simulated && !s.meta.Cluster.AllowSimulated {
		return refuse(ErrInvalid, "node %s is simulated, and this cluster was not made with --allow-simulated", name)
	}

	var node structs.Node
	switch ledger := s.LedgerNamed(name); {
	case (ledger == nil || ledger.Node.Agent != op.Agent) && !op.Profile.Simulated && s.wasRemoved(op.Agent):
		return refuse(ErrInvalid, "this client's node was removed: to join again, start it with an empty data directory")
	case ledger == nil:
		s.meta.LastNode++
		node = structs.Node{ID: s.meta.LastNode, Since: m.now}
		s.nodesByName.put(digestKey([]byte(name)), node.ID)
	case ledger.Node.Agent == op.Agent && ledger.Node.Presence == structs.NodeRemoved:
		return refuse(ErrInvalid, "node %s was removed: to add it again, start its client with an empty data directory", name)
	case ledger.Node.Agent != op.Agent && ledger.Node.Presence == structs.NodeUp:
		return refuse(ErrConflict, "another client is node %s: choose another --name, or wait until that node is down", name)
	default:
		node = *ledger.Node
	}
	if node.Presence != structs.NodeUp {
		node.Presence, node.Since, node.Away = structs.NodeUp, m.now, false
	}
	node.Agent, node.NodeProfile = op.Agent, op.Profile
	m.putNode(&node)
	return Result{Node: node.ID}
}

func (s *State) wasRemoved(agent structs.AgentID) bool {
	for ledger := range s.Ledgers(0) {
		if ledger.Node.Presence == structs.NodeRemoved && ledger.Node.Agent == agent {
			return true
		}
	}
	return false
}

// SetAway records that a node's connection has gone, or come back.
type SetAway struct {
	Node structs.NodeID
	Away bool
}

func (op *SetAway) apply(m *Machine) Result {
	return m.editNode(op.Node, func(node *structs.Node) Result {
		node.Away = op.Away
		return Result{}
	})
}

// LoseNode records that a node's lease has surely ended. Its allocations are lost.
type LoseNode struct{ Node structs.NodeID }

func (op *LoseNode) apply(m *Machine) Result {
	return m.editNode(op.Node, func(node *structs.Node) Result {
		if node.Presence == structs.NodeUp {
			node.Presence, node.Since = structs.NodeDown, m.now
		}
		message := "node " + node.Name + " stopped answering, and its lease ran out"
		for _, stored := range slices.Collect(m.state.Live(node.ID)) {
			alloc := *m.state.LiveAllocation(node.ID, stored.ID) // an earlier loss may have stopped it
			m.finish(&alloc, *structs.NewOutcome(structs.ReasonNodeLost, nil, message, m.now))
		}
		return Result{}
	})
}

// DrainNode closes a node or one GPU to new work, in place of any earlier drain of
// the same.
type DrainNode struct {
	Node  structs.NodeID
	Drain structs.Drain
}

func (op *DrainNode) apply(m *Machine) Result {
	return m.editNode(op.Node, func(node *structs.Node) Result {
		if gpu := op.Drain.GPU; gpu != "" && node.Hardware.GPUPosition(gpu) < 0 {
			return refuse(ErrNotFound, "node %s has no GPU %s", node.Name, gpu)
		}
		node.Drains = append(without(node.Drains, func(d structs.Drain) bool { return d.GPU == op.Drain.GPU }), op.Drain)
		return Result{}
	})
}

// ResumeNode lifts the drain and the fault of one GPU, or with none every drain
// and fault of the node.
type ResumeNode struct {
	Node structs.NodeID
	GPU  structs.GPUID
}

func (op *ResumeNode) apply(m *Machine) Result {
	return m.editNode(op.Node, func(node *structs.Node) Result {
		node.Drains = without(node.Drains, func(d structs.Drain) bool { return op.GPU == "" || d.GPU == op.GPU })
		node.Faults = without(node.Faults, func(f structs.GPUFault) bool { return op.GPU == "" || f.GPU == op.GPU })
		return Result{}
	})
}

// RemoveNode retires a node that runs nothing. Its client cannot come back.
type RemoveNode struct{ Node structs.NodeID }

func (op *RemoveNode) apply(m *Machine) Result {
	return m.editNode(op.Node, func(node *structs.Node) Result {
		if live := m.state.Ledger(node.ID).Allocations; live > 0 {
			return refuse(ErrConflict, "node %s still has live allocations (%d): drain it first", node.Name, live)
		}
		node.Presence, node.Since, node.Drains, node.Faults = structs.NodeRemoved, m.now, nil, nil
		return Result{}
	})
}

// recordFault takes a GPU out, and stops the work that is on it.
func (m *Machine) recordFault(id structs.NodeID, fault structs.GPUFault) {
	m.editNode(id, func(node *structs.Node) Result {
		if _, known := node.Fault(fault.GPU); known || node.Hardware.GPUPosition(fault.GPU) < 0 {
			return refuse(ErrConflict, "the fault is no news")
		}
		node.Faults = append(slices.Clone(node.Faults), fault)
		var victims []Victim
		for alloc := range m.state.Live(id) {
			if alloc.Grant.HasGPU(fault.GPU) {
				victims = append(victims, Victim{id, alloc.ID})
			}
		}
		m.interrupt(victims, structs.ReasonGPUFault)
		return Result{}
	})
}

// editNode lets edit change a copy of a node, and stores it unless edit refuses.
func (m *Machine) editNode(id structs.NodeID, edit func(*structs.Node) Result) Result {
	ledger := m.state.Ledger(id)
	if ledger == nil || ledger.Node.Presence == structs.NodeRemoved {
		return refuse(ErrNotFound, "there is no such node")
	}
	node := *ledger.Node
	result := edit(&node)
	if result.Err == nil {
		m.putNode(&node)
	}
	return result
}

// putNode stores a node with a new ledger, since what it offers may have changed.
func (m *Machine) putNode(node *structs.Node) {
	node.Revised = m.state.meta.LastAlloc
	m.state.meta.NodesVersion++
	m.putLedger(m.state.countLedger(node))
}

func (s *State) countLedger(node *structs.Node) *structs.Ledger {
	ledger := structs.NewLedger(node)
	for alloc := range s.Live(node.ID) {
		ledger.Hold(&alloc.Grant)
	}
	return ledger
}

// without filters a slice that snapshots may share. It returns nil for none, as a
// decoder would.
func without[T any](items []T, unwanted func(T) bool) []T {
	if kept := slices.DeleteFunc(slices.Clone(items), unwanted); len(kept) > 0 {
		return kept
	}
	return nil
}
