package wire

import (
	"context"
	"io"
	"time"

	"github.com/hashicorp/yamux"
)

// Refused is a node's own reason for not answering a request.
type Refused string

func (r Refused) Error() string { return string(r) }

// Ask sends a request to a node on a new stream, and returns its data. The stream
// ends with ctx.
func Ask(ctx context.Context, session *yamux.Session, request Request) (io.ReadWriteCloser, error) {
	stream, err := session.OpenStream()
	if err != nil {
		return nil, err
	}
	data := &answer{stream: stream}
	// Closing only stops our writing, so a read needs a deadline to end it.
	data.release = context.AfterFunc(ctx, func() { _ = stream.SetReadDeadline(time.Unix(1, 0)) })
	var response Response
	if err = Send(stream, &request); err == nil {
		err = Receive(stream, &response)
	}
	if err == nil && response.Error != "" {
		err = Refused(response.Error)
	}
	if err != nil {
		data.Close()
		return nil, err
	}
	return data, nil
}

type answer struct {
	stream  *yamux.Stream
	release func() bool
}

func (a *answer) Read(p []byte) (int, error) { return a.stream.Read(p) }

func (a *answer) Write(p []byte) (int, error) { return a.stream.Write(p) }

func (a *answer) Close() error {
	a.release()
	_ = a.stream.SetDeadline(time.Unix(1, 0)) // another goroutine may be in a read or a write
	return a.stream.Close()
}

// Answer serves one request with the data that open returns, until the leader
// stops listening. For a session, open must return something to write to as well.
func Answer(ctx context.Context, stream *yamux.Stream, open func(context.Context, Request) (io.ReadCloser, error)) {
	defer stream.Close()
	var request Request
	if Receive(stream, &request) != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if request.Session == nil {
		go func() {
			_, _ = io.Copy(io.Discard, stream) // the leader sends nothing more, so this waits for it to close
			_ = stream.SetWriteDeadline(time.Unix(1, 0))
			cancel()
		}()
	}

	data, err := open(ctx, request)
	if err != nil {
		_ = Send(stream, &Response{Error: err.Error()})
		return
	}
	defer data.Close()
	if Send(stream, &Response{}) != nil {
		return
	}
	if both, writable := data.(io.ReadWriteCloser); writable && request.Session != nil {
		Splice(stream, both)
		_ = stream.SetDeadline(time.Unix(1, 0))
	} else {
		_, _ = io.Copy(stream, data) // data that breaks off lacks its end mark
	}
}
