package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync/atomic"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs/session"
	"github.com/muster/muster/structs/wire"
)

// OpenSession returns the user's end of a session, which lasts until that is closed or
// ctx ends.
func (m *Machine) OpenSession(ctx context.Context, request wire.SessionRequest) (io.ReadWriteCloser, error) {
	key := agent.Key{Epoch: request.Epoch, Alloc: request.Alloc}
	traffic := m.trafficOf(key)
	if traffic == nil {
		return nil, errNotRunning
	}
	v := visit{m, key, traffic}
	ours, theirs := net.Pipe()
	if request.Port == 0 {
		go session.ServeExec(ctx, ours, v.exec)
	} else {
		go session.ServeTunnel(ctx, ours, func(ctx context.Context) (session.Socket, error) { return v.dial(ctx, request.Port) })
	}
	return theirs, nil
}

var errNotRunning = errors.New("the task is not running")

// trafficOf is nil unless the run is live.
func (m *Machine) trafficOf(key agent.Key) *atomic.Uint64 {
	found, _ := m.traffic.Load(key)
	traffic, _ := found.(*atomic.Uint64)
	return traffic
}

// visit is one session in one run.
type visit struct {
	*Machine
	key     agent.Key
	carried *atomic.Uint64
}

// dial tries the addresses that servers listen on by default, and then the node's own.
func (v visit) dial(ctx context.Context, port int) (session.Socket, error) {
	if v.trafficOf(v.key) == nil {
		return nil, errNotRunning // and the port may be another's by now
	}
	for _, host := range []string{"127.0.0.1", "::1", v.profile.Address} {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
			return countedSocket{conn.(*net.TCPConn), v.carried}, nil
		}
	}
	return nil, fmt.Errorf("nothing listens on port %d of %s", port, v.profile.Name)
}

// countedSocket adds up the bytes that pass either way.
type countedSocket struct {
	session.Socket
	carried *atomic.Uint64
}

func (s countedSocket) Read(data []byte) (int, error) {
	n, err := s.Socket.Read(data)
	s.carried.Add(uint64(n))
	return n, err
}

func (s countedSocket) Write(data []byte) (int, error) {
	return countedWriter{s.Socket, s.carried}.Write(data)
}

type countedWriter struct {
	io.Writer
	carried *atomic.Uint64
}

func (w countedWriter) Write(data []byte) (int, error) {
	w.carried.Add(uint64(len(data)))
	return w.Writer.Write(data)
}
