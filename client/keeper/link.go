package keeper

import (
	"bufio"
	"net"
	"sync"
	"time"

	"github.com/muster/muster/structs/format"
)

// link is one end of the connection between an agent and its keeper. Each
// direction is the protocol's version and then a stream of messages. Sending
// never blocks, so that neither side can hold the other up.
type link struct {
	conn    net.Conn
	decoder *format.Decoder
	checked bool // the peer's version

	mu      sync.Mutex
	pending []byte
	writing bool
	writer  sync.WaitGroup
}

func newLink(conn net.Conn) *link {
	l := &link{conn: conn, decoder: format.NewDecoder(bufio.NewReader(conn))}
	l.send(format.KeeperProtocol.Newest)
	return l
}

// send queues a message. Any failure breaks the link, which shows in receive.
func (l *link) send(message any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	if l.pending, err = format.Append(l.pending, message); err != nil {
		_ = l.conn.Close()
	} else if !l.writing {
		l.writing = true
		l.writer.Go(l.write)
	}
}

func (l *link) write() {
	for {
		l.mu.Lock()
		data := l.pending
		l.pending, l.writing = nil, len(data) > 0
		l.mu.Unlock()
		if len(data) == 0 {
			return
		}
		_, _ = l.conn.Write(data)
	}
}

// backedUp reports whether the peer has yet to take what was sent before.
func (l *link) backedUp() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.pending) > 0
}

// versionError is a peer that speaks a version which this build does not.
type versionError struct{ error }

func (l *link) receive(into any) error {
	if !l.checked {
		var version format.Version
		if err := l.decoder.Decode(&version); err != nil {
			return err
		}
		if err := format.KeeperProtocol.Check(version); err != nil {
			return versionError{err}
		}
		l.checked = true
	}
	return l.decoder.Decode(into)
}

// close first gives the peer a moment to take what is queued.
func (l *link) close() {
	_ = l.conn.SetWriteDeadline(time.Now().Add(2 * time.Second))
	l.writer.Wait()
	_ = l.conn.Close()
}
