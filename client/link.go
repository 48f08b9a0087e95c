package client

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"

	"github.com/hashicorp/yamux"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

var process = rand.Uint64()

// link is one connection to a server.
type link struct {
	address  string
	greeting wire.Greeting
	outbox   *wire.Outbox

	ctx     context.Context //nolint:containedctx // it is the connection's life
	hangUp  context.CancelCauseFunc
	session *yamux.Session
	control *yamux.Stream
}

// newLink takes over conn, which it closes when ctx ends or at hangUp.
func newLink(ctx context.Context, address string, conn net.Conn) *link {
	l := &link{address: address}
	l.ctx, l.hangUp = context.WithCancelCause(ctx)
	context.AfterFunc(l.ctx, func() { conn.Close() })
	return l
}

// hello introduces the node, and waits for the greeting.
func (l *link) hello(conn net.Conn, profile structs.NodeProfile) (err error) {
	if l.session, err = wire.NodeSession(conn); err != nil {
		return err
	}
	if l.control, err = l.session.OpenStream(); err != nil {
		return err
	}
	l.outbox = wire.NewOutbox(l.control, l.hangUp)
	l.outbox.Send(&wire.Hello{Profile: profile, Process: process})
	return wire.Receive(l.control, &l.greeting)
}

// receive delivers the leader's messages, and returns why they ended.
func (l *link) receive(deliver func(*wire.Down)) error {
	for {
		down := &wire.Down{}
		if err := wire.Receive(l.control, down); err != nil {
			l.hangUp(err)
			return context.Cause(l.ctx)
		}
		deliver(down)
	}
}

func (l *link) answerRequests(machine Machine) {
	for {
		stream, err := l.session.AcceptStream()
		if err != nil {
			return
		}
		go wire.Answer(l.ctx, stream, func(ctx context.Context, request wire.Request) (io.ReadCloser, error) {
			if request.Session != nil {
				return machine.OpenSession(ctx, *request.Session)
			}
			if files, has := machine.(Files); has && request.Copy != nil {
				return wire.InParts(func(w io.Writer) error { return files.Copy(w, *request.Copy) }), nil
			}
			if request.Logs == nil {
				return nil, errors.New("the node's client does not know this request: upgrade it")
			}
			return machine.OpenLog(ctx, *request.Logs)
		})
	}
}
