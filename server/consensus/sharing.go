package consensus

import (
	"net/http"

	"github.com/hashicorp/raft"
)

// Peer is a server of the quorum, to those who share more with it than the log.
type Peer struct {
	ID, Name    string
	Self, Voter bool
	Healthy     bool
}

// Peers lists the servers of the quorum, this one too.
func (n *Node) Peers() []Peer {
	var all []Peer
	for _, seat := range n.seats() {
		member := n.describe(seat)
		all = append(all, Peer{string(seat.ID), member.Name, seat.ID == n.id, seat.Suffrage == raft.Voter, member.Healthy})
	}
	return all
}

// Share serves handler to the other servers, and to nobody else, under a path. It
// returns the way to reach theirs, with a Peer's ID as the host of an http URL. That
// has connections of its own, so a long transfer never delays the quorum's questions.
func (n *Node) Share(path string, handler http.Handler) *http.Transport {
	if n.peers == nil {
		return nil // a cluster in memory has no other server
	}
	n.peers.routes.Handle(path, handler)
	transport := n.peers.transport.Clone()
	transport.MaxConnsPerHost = 0
	return transport
}
