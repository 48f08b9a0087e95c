package dispatch

import (
	"cmp"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

type heartbeat struct {
	node structs.NodeID
	link Link
	sent structs.Uptime // on the node's clock
}

// lease is the cluster's, or the default for the moment before it has been made.
func (c *Core) lease() structs.Duration {
	return cmp.Or(c.state.Cluster().NodeLease, structs.DefaultNodeLease)
}

// extend gives a node a lease from now, and a margin for clocks that run at
// different rates and for the time that freezing takes.
func (c *Core) extend(n *node, now structs.Uptime) {
	n.expires = now.Add(c.lease() + c.lease()/10 + structs.Second)
	c.nextExpiry = min(c.nextExpiry, n.expires)
}

// Heartbeat takes a node's request for a lease. The node counts that from when it
// asked, which was before now.
func (c *Core) Heartbeat(now structs.Uptime, id structs.NodeID, link Link, sent structs.Uptime) {
	if n := c.attached(id, link); n != nil {
		c.extend(n, now)
		c.unconfirmed = append(c.unconfirmed, heartbeat{id, link, sent})
	}
}

// Confirmed answers the heartbeats that came before the last [Effects.Confirm].
func (c *Core) Confirmed() {
	for _, h := range c.confirming {
		if n := c.attached(h.node, h.link); n != nil {
			n.link.Send(&wire.Down{Renewal: &wire.Renewal{Sent: h.sent, Number: n.number}})
		}
	}
	c.confirming = nil
}

// Step says what to do after a batch of events, or at the last WakeAt.
func (c *Core) Step(now structs.Uptime) Effects {
	var effects Effects
	// A leader that was itself paused has no evidence against anybody.
	stalled := now.Sub(c.lastStep) > c.lease()/2
	c.lastStep = now
	if stalled || now >= c.nextExpiry {
		effects.Lose = c.expire(now, stalled)
	}
	if c.confirming == nil && c.unconfirmed != nil {
		c.confirming, c.unconfirmed, effects.Confirm = c.unconfirmed, nil, true
	}
	effects.Contacts, c.contacts = c.contacts, nil
	effects.WakeAt = min(c.nextExpiry, now.Add(c.lease()/4))
	return effects
}

func (c *Core) expire(now structs.Uptime, forgive bool) (lost []structs.NodeID) {
	c.nextExpiry = now.Add(2 * c.lease())
	for i := range c.nodes {
		switch n := &c.nodes[i]; {
		case n.record == nil || n.losing:
		case forgive:
			c.extend(n, now)
		case now >= n.expires:
			n.losing = true
			n.disconnect()
			lost = append(lost, n.record.ID)
		case n.expected != 0 && now >= n.expected:
			c.setAway(n, true)
			fallthrough
		default:
			c.nextExpiry = min(c.nextExpiry, structs.Earliest(n.expires, n.expected))
		}
	}
	return lost
}
