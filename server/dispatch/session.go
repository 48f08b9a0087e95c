package dispatch

import (
	"context"
	"io"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

// OpenSession opens a way into an allocation on its node, until ctx ends.
func (d *Dispatcher) OpenSession(ctx context.Context, id structs.NodeID, request wire.SessionRequest) (io.ReadWriteCloser, error) {
	c := d.connection(id)
	if c == nil {
		return nil, ErrNotConnected
	}
	return wire.Ask(ctx, c.session, wire.Request{Session: &request})
}
