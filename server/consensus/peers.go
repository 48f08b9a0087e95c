package consensus

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/hashicorp/raft"
	autopilot "github.com/hashicorp/raft-autopilot"

	"github.com/muster/muster/server/listen"
	"github.com/muster/muster/structs/identity"
)

const statusTimeout = time.Second

// peers asks other servers questions, and answers theirs, in HTTP on a route that
// only servers can use. The host in a URL is a Raft id.
type peers struct {
	node      *Node
	routes    *http.ServeMux
	server    *http.Server
	transport *http.Transport
	// ctx ends when the node shuts down, and every connection that it dialled with it.
	ctx    context.Context
	cancel context.CancelFunc
}

// status is a server's place in Raft.
type status struct {
	Term  uint64
	Stats autopilot.ServerStats
}

func newPeers(n *Node) *peers {
	p := &peers{node: n}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.transport = &http.Transport{
		DialContext: func(ctx context.Context, _, host string) (net.Conn, error) {
			id, _, _ := net.SplitHostPort(host)
			return p.dial(ctx, raft.ServerID(id), listen.PeerProtocol)
		},
		MaxConnsPerHost:     8,
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     time.Minute,
	}
	routes := http.NewServeMux()
	p.routes = routes
	routes.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) { reply(w, n.status()) })
	routes.HandleFunc("GET /checkpoints/{number}", func(w http.ResponseWriter, r *http.Request) {
		number, _ := strconv.ParseUint(r.PathValue("number"), 10, 64) // there is no checkpoint 0
		reply(w, n.examine(r.Context(), number))
	})
	p.server = &http.Server{Handler: routes, ErrorLog: slog.NewLogLogger(n.config.Logger.Handler(), slog.LevelDebug)}
	return p
}

func (p *peers) serve() {
	go p.server.Serve(plainListener{p.node.config.Port.Peers}) //nolint:errcheck // it ends only when closed
}

func (p *peers) close() error {
	p.cancel()
	return p.server.Close()
}

// dial connects to the server with this id, and to no other: a new server at the
// address of an old one must not be counted as having its log and its votes.
func (p *peers) dial(ctx context.Context, id raft.ServerID, protocol string) (net.Conn, error) {
	address := p.node.addressOf(id)
	conn, err := p.node.config.Identity.Dial(ctx, address, protocol)
	if err != nil {
		return nil, err
	}
	if peer := identity.PeerOf(new(conn.(*tls.Conn).ConnectionState())); peer.ID != string(id) {
		conn.Close()
		return nil, fmt.Errorf("another server is now at %s", address)
	}
	disown := context.AfterFunc(p.ctx, func() { conn.Close() })
	return &hookedConn{conn, func() { disown() }}, nil
}

type hookedConn struct {
	net.Conn
	onClose func()
}

func (c *hookedConn) Close() error {
	c.onClose()
	return c.Conn.Close()
}

func (p *peers) ask(ctx context.Context, id raft.ServerID, path string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+string(id)+path, nil)
	if err != nil {
		return err
	}
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return json.NewDecoder(response.Body).Decode(into)
}

func (p *peers) status(ctx context.Context, id raft.ServerID) (answer status, err error) {
	if id == p.node.id {
		return p.node.status(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	err = p.ask(ctx, id, "/status", &answer)
	return answer, err
}

func (n *Node) status() status {
	s := status{Term: n.raft.CurrentTerm()}
	s.Stats.LastIndex = n.raft.LastIndex()
	s.Stats.LastTerm, _ = strconv.ParseUint(n.raft.Stats()["last_log_term"], 10, 64) // Raft has no other way to tell
	if n.raft.State() != raft.Leader {
		s.Stats.LastContact = time.Since(n.raft.LastContact())
	}
	return s
}

func reply(w http.ResponseWriter, answer any) {
	_ = json.NewEncoder(w).Encode(answer) // the asker notices a broken connection
}

// plainListener hides that connections are TLS. The HTTP server would close one
// whose ALPN name it does not know.
type plainListener struct{ net.Listener }

func (l plainListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return struct{ net.Conn }{conn}, err
}
