package consensus

import (
	"cmp"
	"context"
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/hashicorp/raft"
	autopilot "github.com/hashicorp/raft-autopilot"
)

// Raft replaces a leader after a silence, which must be long enough not to be
// mistaken for a busy machine. This file has the two cases that need no waiting.

// closingTime lets a dying process close its port, as well as its connections.
const closingTime = 5 * time.Millisecond

// handOver passes the leadership to a server that is up. Raft's own choice of a
// successor may be one that is down.
func (n *Node) handOver() {
	for _, voter := range n.voters() {
		if voter.ID == n.id {
			continue
		}
		if _, err := n.peers.status(context.Background(), voter.ID); err != nil {
			continue
		}
		if n.raft.LeadershipTransferToServer(voter.ID, voter.Address).Error() != nil {
			continue
		}
		// The successor may need this server's vote.
		for deadline := time.Now().Add(electionTimeout); n.raft.Leader() == "" && time.Now().Before(deadline); {
			time.Sleep(closingTime)
		}
		return
	}
}

// replaceCrashedLeaders calls an election when the leader's machine says that its
// process is gone: a connection has ended, and the port refuses a new one.
func (n *Node) replaceCrashedLeaders(ctx context.Context, transport raft.Transport) {
	for {
		select {
		case <-n.hangUps:
		case <-ctx.Done():
			return
		}
		term := n.raft.CurrentTerm()
		_, leader := n.raft.LeaderWithID()
		if leader == "" || leader == n.id || !pause(ctx, closingTime) || !refusesConnections(ctx, n.addressOf(leader)) {
			continue
		}
		if n.heir(ctx) == n.id && n.raft.CurrentTerm() == term {
			// This is the message with which a leader hands over. If it is lost, Raft's timeout remains.
			request := raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
			_ = transport.TimeoutNow(n.id, transport.LocalAddr(), &request, &raft.TimeoutNowResponse{})
		}
	}
}

// heir is the first of the voters that are up and have the newest log. The survivors
// agree on it, so only one stands, and none has a reason to refuse it a vote.
func (n *Node) heir(ctx context.Context) (heir raft.ServerID) {
	var best autopilot.ServerStats
	for _, voter := range n.voters() {
		status, err := n.peers.status(ctx, voter.ID)
		if log := status.Stats; err == nil && cmp.Or(cmp.Compare(log.LastTerm, best.LastTerm), cmp.Compare(log.LastIndex, best.LastIndex)) > 0 {
			heir, best = voter.ID, log
		}
	}
	return heir
}

func refusesConnections(ctx context.Context, address string) bool {
	conn, err := (&net.Dialer{Timeout: heartbeatTimeout}).DialContext(ctx, "tcp", address)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
