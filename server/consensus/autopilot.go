package consensus

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	autopilot "github.com/hashicorp/raft-autopilot"
)

const (
	// steerInterval is how often the leader asks after the other servers, and acts
	// on their answers.
	steerInterval = 200 * time.Millisecond
	// A healthy server has heard from the leader this recently, and lacks at most
	// this many entries.
	healthyContact = 2 * heartbeatTimeout
	healthyLag     = 512
)

// steer manages the quorum for one term. A server that gossip finds is added
// without a vote, and autopilot gives it one when it has caught up.
func (n *Node) steer(ctx context.Context) {
	pilot := autopilot.New(n.raft, cockpit{n},
		autopilot.WithLogger(libraryLogger(n.config.Logger)),
		autopilot.WithUpdateInterval(steerInterval),
		autopilot.WithReconcileInterval(steerInterval))
	pilot.Start(ctx)
	for ctx.Err() == nil {
		changed := n.Changed()
		var retry <-chan time.Time
		if !n.seatNewcomers(ctx, pilot) {
			retry = time.After(steerInterval)
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
		}
	}
	<-pilot.Stop()
	n.health.Store(nil)
}

// seatNewcomers adds the live servers that Raft lacks, or has at another address.
// It reports whether none is left.
func (n *Node) seatNewcomers(ctx context.Context, pilot *autopilot.Autopilot) bool {
	settled := true
	for id, m := range n.gossip.all() {
		if seat, _ := n.seat(id); !m.alive || string(seat.Address) == m.address {
			continue
		}
		// Gossip is slow to notice a death, and must not bring a replaced server back.
		_, err := n.peers.status(ctx, id)
		if err == nil {
			err = pilot.AddServer(&autopilot.Server{ID: id, Address: raft.ServerAddress(m.address)})
		}
		if err != nil {
			n.config.Logger.Debug("cannot add a server yet", "server", m.name, "error", err)
			settled = false
			continue
		}
		n.config.Logger.Info("added a server", "server", m.name, "address", m.address)
	}
	return settled
}

// cockpit is what autopilot sees of the node.
type cockpit struct{ *Node }

// AutopilotConfig lets a dead server go only if that leaves an odd number, as it
// does when a replacement has joined. A server that is merely down for a while
// keeps its seat, and the quorum never shrinks by itself to fewer than can stand
// the same number of failures.
func (c cockpit) AutopilotConfig() *autopilot.Config {
	seats := uint(len(c.seats()))
	return &autopilot.Config{
		CleanupDeadServers:   true,
		MinQuorum:            seats - (seats+1)%2,
		LastContactThreshold: healthyContact,
		MaxTrailingLogs:      healthyLag,
	}
}

func (c cockpit) NotifyState(state *autopilot.State) { c.health.Store(state) }

func (c cockpit) KnownServers() map[raft.ServerID]*autopilot.Server {
	known := map[raft.ServerID]*autopilot.Server{}
	heard, last := c.gossip.all(), c.health.Load()
	for _, seat := range c.seats() {
		server := &autopilot.Server{
			ID: seat.ID, Name: c.describe(seat).Name, Address: seat.Address,
			NodeStatus: autopilot.NodeFailed, NodeType: autopilot.NodeVoter, IsLeader: seat.ID == c.id,
		}
		// A server is dead only if neither gossip nor the leader hears from it.
		answered := last != nil && last.Servers[seat.ID] != nil && last.Servers[seat.ID].Stats.LastContact >= 0
		if heard[seat.ID].alive || answered || server.IsLeader {
			server.NodeStatus = autopilot.NodeAlive
		}
		known[seat.ID] = server
	}
	return known
}

func (c cockpit) FetchServerStats(ctx context.Context, servers map[raft.ServerID]*autopilot.Server) map[raft.ServerID]*autopilot.ServerStats {
	// Autopilot's deadline is half its interval, which a busy server would miss.
	ctx = context.WithoutCancel(ctx)
	all := map[raft.ServerID]*autopilot.ServerStats{}
	var asking sync.WaitGroup
	for id := range servers {
		stats := &autopilot.ServerStats{LastContact: -1} // unhealthy, unless it answers
		all[id] = stats
		asking.Go(func() {
			if status, err := c.peers.status(ctx, id); err == nil {
				*stats = status.Stats
			}
		})
	}
	asking.Wait()
	return all
}

func (c cockpit) RemoveFailedServer(server *autopilot.Server) {
	if c.raft.RemoveServer(server.ID, 0, 0).Error() == nil {
		c.config.Logger.Info("removed a dead server", "server", server.Name, "address", server.Address)
	}
}
