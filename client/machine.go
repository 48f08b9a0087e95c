package client

import (
	"context"
	"io"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

// Machine is where a client's tasks run: this host, or a simulated one. Its
// methods are safe to call at the same time.
type Machine interface {
	// Profile says what the node offers.
	Profile() structs.NodeProfile
	// Uptime reads the clock that leases are measured on.
	Uptime() structs.Uptime

	// Do queues orders and returns at once.
	Do(agent.Orders)
	// Wake has a value whenever there may be news.
	Wake() <-chan struct{}
	// News takes all that has happened since the last call. An error means that
	// the machine cannot go on.
	News() (agent.News, error)

	// OpenLog returns the stream that a request asks for. It ends early if ctx
	// does.
	OpenLog(ctx context.Context, request wire.LogRequest) (io.ReadCloser, error)
	// OpenSession returns the user's end of a session, which lasts until that is closed
	// or ctx ends.
	OpenSession(ctx context.Context, request wire.SessionRequest) (io.ReadWriteCloser, error)
}
