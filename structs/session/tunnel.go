package session

import (
	"context"
	"io"

	"github.com/hashicorp/yamux"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/structs/wire"
)

// maxConnections bounds the descriptors and buffers that one tunnel costs its node.
const maxConnections = 512

// Socket is a connection whose sending half can be closed alone, as TCP's can.
type Socket interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Tunnel carries connections to one port of a task, each on a stream that starts with
// the node's [wire.Response].
type Tunnel struct{ mux *yamux.Session }

// NewTunnel takes over conn.
func NewTunnel(conn io.ReadWriteCloser) (*Tunnel, error) {
	mux, err := yamux.Client(conn, muxConfig())
	return &Tunnel{mux}, err
}

// Broken reports whether the tunnel can carry no more.
func (t *Tunnel) Broken() bool { return t.mux.IsClosed() }

// Close ends the tunnel and all its connections.
func (t *Tunnel) Close() error { return t.mux.Close() }

// Carry joins a local connection to the port, until both ends have finished.
func (t *Tunnel) Carry(local Socket) error {
	stream, err := t.mux.OpenStream()
	if err != nil {
		return ErrBroken
	}
	defer stream.Close()
	var response wire.Response
	if wire.Receive(stream, &response) != nil {
		return ErrBroken
	} else if response.Error != "" {
		return wire.Refused(response.Error)
	}
	relay(local, stream)
	return nil
}

// ServeTunnel is the node's side of a [Tunnel]. It calls dial for each connection.
func ServeTunnel(ctx context.Context, conn io.ReadWriteCloser, dial func(context.Context) (Socket, error)) {
	mux, ctx, err := serve(ctx, conn)
	if err != nil {
		return
	}
	var connections errgroup.Group
	connections.SetLimit(maxConnections)
	for {
		stream, err := mux.AcceptStream()
		if err != nil {
			return
		}
		if !connections.TryGo(func() error { return connect(ctx, stream, dial) }) {
			_ = wire.Send(stream, &wire.Response{Error: "too many connections are open at once"})
			_ = stream.Close()
		}
	}
}

func connect(ctx context.Context, stream *yamux.Stream, dial func(context.Context) (Socket, error)) error {
	defer stream.Close()
	socket, err := dial(ctx)
	if err != nil {
		return wire.Send(stream, &wire.Response{Error: err.Error()})
	}
	defer socket.Close()
	if err = wire.Send(stream, &wire.Response{}); err == nil {
		relay(socket, stream)
	}
	return err
}

// relay passes on the end of each direction apart, since a client may finish sending
// and then wait for its answer.
func relay(socket Socket, stream *yamux.Stream) {
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(stream, socket) // a failure is an end like any other
		_ = stream.Close()
	}()
	if _, err := io.Copy(socket, stream); err != nil {
		_ = socket.Close()
		// A stream cannot be reset, so the other side would stall if nobody read on.
		_, _ = io.Copy(io.Discard, stream)
	}
	_ = socket.CloseWrite()
	select {
	case <-sent:
	case <-stream.Session().CloseChan():
	}
}
