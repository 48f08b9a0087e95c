// Package listen serves a server's one TLS port. The ALPN name that a caller
// asks for picks a route, and each route admits only its own role.
package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/wire"
)

// The ALPN names of the protocols among servers.
const (
	RaftProtocol = "muster-raft"
	PeerProtocol = "muster-peer"
)

const (
	// maxHandshakes has room for a whole fleet that reconnects at once. Beyond it,
	// a connection is closed as soon as it is accepted.
	maxHandshakes = 16_384
	// helloTimeout is short, so that silent connections cannot fill that room.
	helloTimeout     = 5 * time.Second
	handshakeTimeout = 30 * time.Second
	acceptPause      = 50 * time.Millisecond
)

// Port is a listening port. Each route yields *tls.Conns that have finished their
// handshake.
type Port struct {
	Raft, Peers *Route // from servers
	Nodes       *Route // from clients
	HTTP        *Route // from anyone: a token comes with each request

	listener   net.Listener
	logger     *slog.Logger
	handshakes chan struct{}
	stop       context.CancelFunc
	running    sync.WaitGroup
}

// Serve starts accepting on listener, which the Port then owns.
func Serve(listener net.Listener, self *identity.Server, logger *slog.Logger) *Port {
	ctx, stop := context.WithCancel(context.Background())
	route := func(role identity.Role, protocols ...string) *Route {
		return newRoute(ctx, listener.Addr(), self.ListenTLS(), role, protocols)
	}
	p := &Port{
		Raft:       route(identity.RoleServer, RaftProtocol),
		Peers:      route(identity.RoleServer, PeerProtocol),
		Nodes:      route(identity.RoleClient, wire.Protocol),
		HTTP:       route("", "h2", "http/1.1", "http/1.0"),
		listener:   listener,
		logger:     logger,
		handshakes: make(chan struct{}, maxHandshakes),
		stop:       stop,
	}
	p.running.Go(func() { p.accept(ctx) })
	return p
}

// Close closes the port and its routes. Connections that a route has handed out
// stay open.
func (p *Port) Close() error {
	p.stop()
	err := p.listener.Close()
	p.running.Wait()
	return err
}

func (p *Port) accept(ctx context.Context) {
	var warned time.Time
	for {
		conn, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // most likely out of file descriptors, which passes
			if time.Since(warned) > time.Minute {
				p.logger.Warn("cannot accept connections", "error", err)
				warned = time.Now()
			}
			time.Sleep(acceptPause)
			continue
		}
		select {
		case p.handshakes <- struct{}{}:
			p.running.Go(func() {
				defer func() { <-p.handshakes }()
				if err := p.admit(ctx, conn); err != nil {
					p.logger.Debug("refused a connection", "from", conn.RemoteAddr(), "error", err)
					conn.Close()
				}
			})
		default:
			conn.Close()
		}
	}
}

// admit shakes hands, and passes the connection to its route.
func (p *Port) admit(ctx context.Context, raw net.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if err := raw.SetReadDeadline(time.Now().Add(helloTimeout)); err != nil {
		return err
	}
	var route *Route
	paced := &pacedConn{Conn: raw}
	conn := tls.Server(paced, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			route = p.routeFor(hello.SupportedProtos)
			return route.config, errors.Join(raw.SetReadDeadline(time.Time{}), paced.awaitTurn(ctx, route.turns))
		},
	})
	err := conn.HandshakeContext(ctx)
	paced.endTurn()
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		_, _ = raw.Write([]byte("HTTP/1.0 400 Bad Request\r\n\r\nThis port speaks only TLS: use https://.\n"))
	}
	if err != nil {
		return err
	}
	return route.deliver(ctx, conn)
}

func (p *Port) routeFor(protocols []string) *Route {
	for _, route := range []*Route{p.Raft, p.Peers, p.Nodes} {
		if len(protocols) > 0 && protocols[0] == route.config.NextProtos[0] {
			return route
		}
	}
	return p.HTTP
}
