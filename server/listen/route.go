package listen

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"runtime"

	"github.com/muster/muster/structs/identity"
)

// Route is the [net.Listener] for one protocol.
type Route struct {
	config  *tls.Config
	address net.Addr
	// turns bounds how many handshakes compute at once. Thousands of runnable
	// goroutines would delay Raft's heartbeats enough to cause an election. Each
	// route has its own, so a server never queues behind a fleet.
	turns  chan struct{}
	ready  chan net.Conn
	closed <-chan struct{}
	close  context.CancelFunc
}

// newRoute makes a route for callers with the given role, or with an empty role
// for anyone.
func newRoute(ctx context.Context, address net.Addr, config *tls.Config, role identity.Role, protocols []string) *Route {
	config.NextProtos = protocols
	if role != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if peer := identity.PeerOf(&state); peer.Role != role {
				return fmt.Errorf("only a %s may speak %s, and %s is a %s", role, protocols[0], peer.ID, peer.Role)
			}
			return nil
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	return &Route{
		config:  config,
		address: address,
		turns:   make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		ready:   make(chan net.Conn),
		closed:  ctx.Done(),
		close:   cancel,
	}
}

func (r *Route) deliver(ctx context.Context, conn net.Conn) error {
	select {
	case r.ready <- conn:
		return nil
	case <-r.closed:
		return net.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Accept waits for the next connection. Its only error is [net.ErrClosed].
func (r *Route) Accept() (net.Conn, error) {
	select {
	case conn := <-r.ready:
		return conn, nil
	case <-r.closed:
		return nil, net.ErrClosed
	}
}

// Close turns this route's callers away, and leaves the other routes open.
func (r *Route) Close() error {
	r.close()
	return nil
}

// Addr returns the port's address.
func (r *Route) Addr() net.Addr { return r.address }

// pacedConn holds a turn from the caller's hello until the answer is ready. It
// never holds one while it waits on the network, so a slow caller delays nobody.
type pacedConn struct {
	net.Conn
	turns chan struct{} // nil unless it holds a turn
}

func (c *pacedConn) awaitTurn(ctx context.Context, turns chan struct{}) error {
	select {
	case turns <- struct{}{}:
		c.turns = turns
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *pacedConn) endTurn() {
	if c.turns != nil {
		<-c.turns
		c.turns = nil
	}
}

func (c *pacedConn) Write(data []byte) (int, error) {
	c.endTurn()
	return c.Conn.Write(data)
}
