package view

import (
	"encoding/binary"
	"fmt"
	"io"
)

// LogType is the content type of a stream of encoded LogChunks.
const LogType = "application/vnd.muster.log"

// LogStream says where a chunk of a log came from.
type LogStream uint8

// The streams.
const (
	LogStdout LogStream = iota + 1
	LogStderr
	LogNotice // a whole line from Muster itself, with no newline
	LogEnd    // no data: the reader has had all that it asked for
)

// LogChunk is some output of one allocation. A log is the same sequence of
// encoded chunks on the node's disk, on its way to the leader and in the API.
type LogChunk struct {
	Stream LogStream
	Next   int64 // the offset at which to resume after this chunk
	Data   []byte
}

// An encoded chunk is its stream in one byte, the length of its data in four,
// Next in eight, and the data.
const (
	LogHeaderBytes   = 13
	MaxLogChunkBytes = 1 << 20
)

// Append encodes c at the end of buffer.
func (c LogChunk) Append(buffer []byte) []byte {
	buffer = append(buffer, byte(c.Stream))
	buffer = binary.BigEndian.AppendUint32(buffer, uint32(len(c.Data)))
	buffer = binary.BigEndian.AppendUint64(buffer, uint64(c.Next))
	return append(buffer, c.Data...)
}

// Read decodes the next chunk of r into c, reusing the room in c.Data. It returns
// [io.EOF] between chunks, and [io.ErrUnexpectedEOF] within one.
func (c *LogChunk) Read(r io.Reader) error {
	var header [LogHeaderBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	length := int(binary.BigEndian.Uint32(header[1:]))
	c.Stream, c.Next = LogStream(header[0]), int64(binary.BigEndian.Uint64(header[5:]))
	if c.Stream < LogStdout || c.Stream > LogEnd || length > MaxLogChunkBytes {
		return fmt.Errorf("the log is damaged: a chunk has stream %d and %d bytes", c.Stream, length)
	}
	c.Data = append(c.Data[:0], make([]byte, length)...)
	if n, err := io.ReadFull(r, c.Data); n < length {
		return fmt.Errorf("%w in a log chunk: %v", io.ErrUnexpectedEOF, err) //nolint:errorlint // the cause may be io.EOF, which must not show
	}
	return nil
}
