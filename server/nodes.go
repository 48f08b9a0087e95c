package server

import (
	"context"
	"crypto/tls"
	"slices"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
)

// serveNodes passes clients' connections to the dispatcher.
func (s *Server) serveNodes(ctx context.Context) {
	for {
		conn, err := s.port.Nodes.Accept()
		if err != nil {
			return
		}
		peer := identity.PeerOf(new(conn.(*tls.Conn).ConnectionState()))
		s.running.Go(func() { s.dispatcher.Serve(ctx, conn, structs.AgentID(peer.ID)) })
	}
}

// announceServers tells clients of each change among the servers. One that knew only
// of the first would be stranded when that went.
func (s *Server) announceServers(ctx context.Context) {
	var known []string
	for {
		changed := s.node.Changed()
		if servers := s.node.Addresses(); !slices.Equal(servers, known) {
			s.dispatcher.Announce(servers)
			known = servers
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
