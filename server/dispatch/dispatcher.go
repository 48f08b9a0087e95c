package dispatch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/server/consensus"
	"github.com/muster/muster/server/uploads"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

// Config is what a dispatcher needs of its server.
type Config struct {
	Feed    *consensus.Feed
	Leader  func() string   // the leader's address, or empty
	Servers func() []string // every server's
	Uploads *uploads.Store
	Logger  *slog.Logger
	Secret  []byte // the cluster's, from which tasks' credentials derive
}

// Dispatcher serves nodes' connections. While its server is not the leader, it
// sends them to the one that is.
type Dispatcher struct {
	Config
	leading     atomic.Pointer[leader]
	connections sync.Map // structs.NodeID -> *connection
}

// New returns a dispatcher that is not leading.
func New(config Config) *Dispatcher { return &Dispatcher{Config: config} }

// ErrNotConnected means that a node cannot be asked just now.
var ErrNotConnected = errors.New("the node is not connected")

func (d *Dispatcher) connection(id structs.NodeID) *connection {
	found, _ := d.connections.Load(id)
	c, _ := found.(*connection)
	return c
}

// Announce tells every connected node where the servers are.
func (d *Dispatcher) Announce(servers []string) {
	for _, c := range d.connections.Range {
		c.(*connection).Send(&wire.Down{Servers: servers})
	}
}

// OpenLog streams an allocation's output from its node, until ctx ends.
func (d *Dispatcher) OpenLog(ctx context.Context, id structs.NodeID, request wire.LogRequest) (io.ReadCloser, error) {
	c := d.connection(id)
	if c == nil {
		return nil, ErrNotConnected
	}
	stream, err := wire.Ask(ctx, c.session, wire.Request{Logs: &request})
	if _, refused := errors.AsType[wire.Refused](err); err != nil && !refused {
		return nil, fmt.Errorf("%w: %w", ErrNotConnected, err)
	}
	return stream, err
}

// Usage returns the latest sample of a live allocation.
func (d *Dispatcher) Usage(node structs.NodeID, alloc structs.AllocID) (structs.Usage, bool) {
	if c := d.connection(node); c != nil {
		if sample, found := c.samples.Load(alloc); found {
			return sample.(structs.Usage), true
		}
	}
	return structs.Usage{}, false
}
