package consensus

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/view"
)

// Members lists the servers of the quorum, by name. The leader knows who keeps up
// with its log; a follower knows only who answers gossip.
func (n *Node) Members() []view.Server {
	var members []view.Server
	for _, server := range n.seats() {
		members = append(members, n.describe(server))
	}
	slices.SortFunc(members, func(a, b view.Server) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Address, b.Address))
	})
	return members
}

// Addresses lists where the servers of the quorum are.
func (n *Node) Addresses() []string {
	var addresses []string
	for _, member := range n.Members() {
		addresses = append(addresses, member.Address)
	}
	return addresses
}

// Admit says why a server should not be given the cluster's keys, before its
// token is spent.
func (n *Node) Admit(request identity.JoinServerRequest) error {
	if n.gossip == nil {
		return fmt.Errorf("this cluster lives in one process's memory, and takes no other server")
	}
	if err := structs.CheckName(request.Name); err != nil {
		return fmt.Errorf("server name: %w", err)
	}
	if _, err := gossipAddress(request.Address); err != nil {
		return err
	}
	if written := n.feed.State().Format(); request.Format < written {
		return fmt.Errorf("the replicated state has format version %d, and the joining server knows only up to %d: upgrade it", written, request.Format)
	}
	for _, server := range n.seats() {
		// The replacement of a dead server may have its name.
		if member := n.describe(server); member.Name == request.Name && member.Healthy && string(server.ID) != request.Claim.ID() {
			return fmt.Errorf("the server at %s is already named %s: choose another --name", member.Address, member.Name)
		}
	}
	return nil
}

// seats returns Raft's configuration.
func (n *Node) seats() []raft.Server {
	<-n.started // Raft's goroutines get here before NewRaft has returned
	return n.raft.GetConfiguration().Configuration().Servers
}

func (n *Node) seat(id raft.ServerID) (raft.Server, bool) {
	for _, server := range n.seats() {
		if server.ID == id {
			return server, true
		}
	}
	return raft.Server{}, false
}

func (n *Node) voters() []raft.Server {
	return slices.DeleteFunc(slices.Clone(n.seats()), func(server raft.Server) bool { return server.Suffrage != raft.Voter })
}

// describe adds what gossip and autopilot know to a seat. Gossip has the newer
// address of a server that has moved.
func (n *Node) describe(server raft.Server) view.Server {
	voter := server.Suffrage == raft.Voter
	if server.ID == n.id {
		return view.Server{Name: n.config.Name, Address: n.config.Address, Voter: voter, Healthy: true, Version: structs.Version}
	}
	heard, known := n.gossip.member(server.ID)
	if !known {
		heard = member{name: string(server.Address), address: string(server.Address)}
	}
	described := view.Server{Name: heard.name, Address: heard.address, Voter: voter, Healthy: heard.alive, Version: heard.version}
	if state := n.health.Load(); state != nil && state.Servers[server.ID] != nil {
		described.Healthy = state.Servers[server.ID].Health.Healthy
	}
	return described
}

// addressOf returns where a server is, or an empty string if that is not known.
func (n *Node) addressOf(id raft.ServerID) string {
	server, _ := n.seat(id)
	server.ID = id
	return n.describe(server).Address
}
