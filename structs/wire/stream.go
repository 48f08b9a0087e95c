package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/muster/muster/structs/format"
)

// A frame is the format version in one byte, the length of the message in four,
// and the message.
const headerBytes = 5

// MaxMessageBytes bounds what a peer can make its reader allocate. It has room
// for a full update of a node that runs a hundred jobs of the largest size.
const MaxMessageBytes = 128 << 20

// Send writes one message, in one write.
func Send(w io.Writer, message any) error {
	frame, err := appendFrame(nil, message)
	if err == nil {
		_, err = w.Write(frame)
	}
	return err
}

func appendFrame(buffer []byte, message any) ([]byte, error) {
	start := len(buffer)
	buffer = append(slices.Grow(buffer, 256), byte(format.NodeProtocol.Newest), 0, 0, 0, 0)
	buffer, err := format.Append(buffer, message)
	if err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(buffer[start+1:], uint32(len(buffer)-start-headerBytes))
	return buffer, nil
}

// Receive reads one message, and no more, from r.
func Receive(r io.Reader, into any) error {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	if err := format.NodeProtocol.Check(format.Version(header[0])); err != nil {
		return err
	}
	length := binary.BigEndian.Uint32(header[1:])
	if length > MaxMessageBytes {
		return fmt.Errorf("a message of %d bytes is above the limit of %d", length, MaxMessageBytes)
	}
	message := make([]byte, length)
	if _, err := io.ReadFull(r, message); err != nil {
		return err
	}
	_, err := format.Unmarshal(message, into)
	return err
}

// NodeSession multiplexes the node's end of a connection.
func NodeSession(conn net.Conn) (*yamux.Session, error) { return yamux.Client(conn, muxConfig()) }

// ServerSession multiplexes the server's end of a connection.
func ServerSession(conn net.Conn) (*yamux.Session, error) { return yamux.Server(conn, muxConfig()) }

func muxConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive = false // heartbeats do that
	config.AcceptBacklog = 64      // each of 10,000 sessions allocates this twice
	config.MaxStreamWindowSize = 1 << 20
	config.ConnectionWriteTimeout = 30 * time.Second
	config.LogOutput = io.Discard
	return config
}
