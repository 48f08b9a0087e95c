// Package dispatch is the leader's side of the node protocol: connections, leases,
// assignments out and statuses in.
package dispatch

import (
	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

// Link is one connection to a node. Neither method may block.
type Link interface {
	Send(*wire.Down)
	Close()
}

// Core decides what each node is told, and when one is lost. It lasts for one term,
// has no clock, and reaches the world only through links and [Effects].
type Core struct {
	state *fsm.State
	nodes []node // by id

	lastStep   structs.Uptime
	nextExpiry structs.Uptime // no node expires before this

	// A heartbeat is answered only when a quorum has confirmed this leader since it
	// came. It waits first for a round to start, and then for that round to end.
	unconfirmed, confirming []heartbeat
	contacts                []fsm.Op
}

type node struct {
	record *structs.Node // nil unless it is up
	link   Link          // nil unless it is connected
	number uint64        // of the last update on link

	// expires is when any lease that the node was given has surely ended.
	expires structs.Uptime
	losing  bool // its loss is in flight, so nothing may renew it
	away    bool // as the state will have it
	// expected is when it is to be marked as away, if it has not connected by then; or zero.
	expected structs.Uptime
}

// Effects are what the caller of [Core.Step] must do.
type Effects struct {
	Contacts []fsm.Op         // propose these, in order
	Lose     []structs.NodeID // and then fsm.LoseNode for each
	// Confirm asks for a quorum to confirm this leader, and then for a call of
	// [Core.Confirmed].
	Confirm bool
	WakeAt  structs.Uptime
}

// NewCore returns the core of a leader whose state is up to date. An earlier leader
// may just have renewed any lease, so every node gets a whole one.
func NewCore(now structs.Uptime, state *fsm.State) *Core {
	c := &Core{lastStep: now}
	c.Restart(now, state)
	return c
}

// Restart looks at the whole state, for want of the changes that led to it.
func (c *Core) Restart(now structs.Uptime, state *fsm.State) {
	c.state = state
	for ledger := range state.Ledgers(0) {
		c.noteNode(now, ledger.Node)
		if n := &c.nodes[ledger.Node.ID]; n.link != nil {
			n.send(c.fullUpdate(ledger.Node.ID))
		}
	}
}

// Observe takes a newer state, and tells each node its part of the changes.
func (c *Core) Observe(now structs.Uptime, state *fsm.State, changes []*fsm.Changes) {
	c.state = state
	var updates updates
	for _, change := range changes {
		for _, id := range change.Nodes {
			if ledger := state.Ledger(id); ledger != nil && c.noteNode(now, ledger.Node) {
				updates.of(id)
			}
		}
		for _, alloc := range change.Allocations {
			// That it runs is the node's own news.
			if c.nodes[alloc.Node].link != nil && alloc.State != structs.AllocRunning {
				updates.of(alloc.Node).add(state, alloc)
			}
		}
	}
	for _, change := range changes {
		for _, job := range change.Updated {
			for alloc := range state.Allocations(job) {
				if c.nodes[alloc.Node].link != nil && !alloc.State.Final() {
					updates.of(alloc.Node).add(state, alloc)
				}
			}
		}
	}
	for _, u := range updates.inOrder {
		if n := &c.nodes[u.node]; n.link != nil {
			n.send(&u.Update)
		}
	}
}

// noteNode takes in a node's record, and reports whether a connected node has
// something to learn from it.
func (c *Core) noteNode(now structs.Uptime, record *structs.Node) bool {
	if missing := int(record.ID) + 1 - len(c.nodes); missing > 0 {
		c.nodes = append(c.nodes, make([]node, missing)...)
	}
	n := &c.nodes[record.ID]
	if n.record == record {
		return false
	}
	// If Since differs, it went down and came back between two looks.
	if n.record == nil || record.Presence != structs.NodeUp || record.Since != n.record.Since {
		n.disconnect()
		*n = node{}
		if record.Presence != structs.NodeUp {
			return false
		}
		c.extend(n, now)
		// A fleet needs a moment to find a new leader, and that is not worth a write for each.
		n.away, n.expected = record.Away, now.Add(c.lease()/6)
		c.nextExpiry = min(c.nextExpiry, n.expected)
	}
	n.record = record
	return n.link != nil
}

// Attach makes link a node's connection, in place of any other, and sends it all
// its assignments. A quorum must have confirmed this leader since the node dialled,
// or they might be older than what the node has already been told.
func (c *Core) Attach(id structs.NodeID, agent structs.AgentID, link Link) {
	if int(id) >= len(c.nodes) || c.nodes[id].record == nil || c.nodes[id].record.Agent != agent || c.nodes[id].losing {
		link.Close()
		return
	}
	n := &c.nodes[id]
	n.disconnect()
	n.link, n.number = link, 0
	c.setAway(n, false)
	n.send(c.fullUpdate(id))
}

// Detach forgets a connection that has ended. The node's lease runs on, but it is given
// no new work.
func (c *Core) Detach(id structs.NodeID, link Link) {
	if n := c.attached(id, link); n != nil {
		n.link = nil
		c.setAway(n, true)
	}
}

func (c *Core) setAway(n *node, away bool) {
	if n.expected = 0; n.away != away {
		n.away, c.contacts = away, append(c.contacts, &fsm.SetAway{Node: n.record.ID, Away: away})
	}
}

// attached returns the node whose connection is link, or nil.
func (c *Core) attached(id structs.NodeID, link Link) *node {
	if int(id) >= len(c.nodes) || c.nodes[id].link != link {
		return nil
	}
	return &c.nodes[id]
}

func (n *node) send(update *wire.Update) {
	n.number++
	update.Number = n.number
	for _, fault := range n.record.Faults {
		update.FaultyGPUs = append(update.FaultyGPUs, fault.GPU)
	}
	n.link.Send(&wire.Down{Update: update})
}

func (n *node) disconnect() {
	if n.link != nil {
		n.link.Close()
		n.link = nil
	}
}
