package consensus

import (
	"context"
	"errors"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/hashicorp/raft"
)

// Raft replaces a leader after a silence, which must be long enough not to be
// mistaken for a busy machine. This file has the two cases that need no waiting.

const (
	// turnInterval keeps the survivors from standing at once and splitting the vote.
	turnInterval = 100 * time.Millisecond
	// A dying process closes its sockets one by one, so its port may outlast a
	// connection by a moment.
	closingTime = 5 * time.Millisecond
)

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
		_, leader := n.raft.LeaderWithID()
		if leader == "" || leader == n.id || !pause(ctx, closingTime) || !refusesConnections(ctx, n.addressOf(leader)) {
			continue
		}
		survivors := slices.DeleteFunc(n.voters(), func(voter raft.Server) bool { return voter.ID == leader })
		turn := slices.IndexFunc(survivors, func(voter raft.Server) bool { return voter.ID == n.id })
		if turn < 0 || !pause(ctx, time.Duration(turn)*turnInterval) {
			continue
		}
		// Those before it may be down, or have had too short a log to win.
		if _, now := n.raft.LeaderWithID(); now == leader || now == "" {
			// This is the message with which a leader hands over. If it is lost, Raft's timeout remains.
			request := raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
			_ = transport.TimeoutNow(n.id, transport.LocalAddr(), &request, &raft.TimeoutNowResponse{})
		}
	}
}

func refusesConnections(ctx context.Context, address string) bool {
	conn, err := (&net.Dialer{Timeout: heartbeatTimeout}).DialContext(ctx, "tcp", address)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
