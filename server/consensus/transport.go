package consensus

import (
	"context"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/muster/muster/server/listen"
)

const (
	messageTimeout = 10 * time.Second
	redialPause    = 100 * time.Millisecond
)

// transport carries Raft's messages over the servers' TLS port.
type transport struct {
	*raft.NetworkTransport
	node *Node
}

func newTransport(n *Node) *transport {
	streams := streams{n.config.Port.Raft, n}
	t := &transport{node: n, NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:                streams,
		ServerAddressProvider: streams,
		Logger:                libraryLogger(n.config.Logger),
		MaxPool:               3,
		// No pipeline: Raft's can block for ever when its leader steps down in mid-send, and
		// entries are few and large in any case.
		MaxRPCsInFlight:         1,
		Timeout:                 messageTimeout,
		MsgpackUseNewTimeFormat: true,
	})}
	context.AfterFunc(n.peers.ctx, func() { t.Close() })
	return t
}

// AppendEntries keeps trying a follower that is down. If Raft saw the failures it
// would back off for up to ten seconds, and leave the follower behind for that
// long after its return. Heartbeats fail as usual.
func (t *transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	heartbeat := request.PrevLogEntry == 0 && len(request.Entries) == 0
	for {
		err := t.NetworkTransport.AppendEntries(id, target, request, response)
		if err == nil || heartbeat || !pause(t.node.peers.ctx, redialPause) {
			return err
		}
		if _, seated := t.node.seat(id); !seated || t.node.raft.State() != raft.Leader || t.node.raft.CurrentTerm() != request.Term {
			return err
		}
	}
}

// streams makes Raft's connections. It dials by id, so it tells Raft that each
// server's address is its id.
type streams struct {
	net.Listener
	node *Node
}

func (streams) ServerAddr(id raft.ServerID) (raft.ServerAddress, error) {
	return raft.ServerAddress(id), nil
}

func (s streams) Dial(id raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.node.peers.ctx, timeout)
	defer cancel()
	return s.node.peers.dial(ctx, raft.ServerID(id), listen.RaftProtocol)
}

// Accept reports the end of each connection, which may be the end of the leader.
func (s streams) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &hookedConn{conn, func() { nudge(s.node.hangUps) }}, nil
}

// Addr is the address that Raft tells the others.
func (s streams) Addr() net.Addr { return advertised(s.node.config.Address) }

type advertised string

func (advertised) Network() string  { return "tcp" }
func (a advertised) String() string { return string(a) }
