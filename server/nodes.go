package server

import (
	"context"
	"crypto/tls"
	"slices"
	"sync/atomic"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
)

// serveNodes passes clients' connections to the dispatcher.
//
// A client learns where the servers are when it connects. So when there is a new
// server, every connection is dropped: a client that knew only of the old ones
// would be stranded when they went.
func (s *Server) serveNodes(ctx context.Context) {
	var current atomic.Pointer[context.Context]
	first, drop := context.WithCancel(ctx)
	current.Store(&first)
	known := s.node.Addresses()
	s.running.Go(func() {
		for s.awaitNewServer(ctx, &known) {
			next, dropNext := context.WithCancel(ctx)
			current.Store(&next)
			drop()
			drop = dropNext
		}
		drop()
	})
	for {
		conn, err := s.port.Nodes.Accept()
		if err != nil {
			return
		}
		peer := identity.PeerOf(new(conn.(*tls.Conn).ConnectionState()))
		s.running.Go(func() { s.dispatcher.Serve(*current.Load(), conn, structs.AgentID(peer.ID)) })
	}
}

// awaitNewServer keeps known up to date until it gains an address, or ctx ends.
func (s *Server) awaitNewServer(ctx context.Context, known *[]string) bool {
	for {
		changed, before := s.node.Changed(), *known
		*known = s.node.Addresses()
		if slices.ContainsFunc(*known, func(address string) bool { return !slices.Contains(before, address) }) {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}
