package session

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/hashicorp/yamux"
	"golang.org/x/sync/errgroup"
)

// The streams of a command, in the order that they are opened. On the first, the user
// sends a [Command] and then any number of [Size], and the node answers with an [Exit].
const (
	controlStream = iota
	stdinStream
	stdoutStream
	stderrStream
	commandStreams
)

// maxControlBytes bounds what a user can make a node hold.
const maxControlBytes = 1 << 20

// Command is a program to run inside a task.
type Command struct {
	Argv []string `json:"argv"`
	// Terminal, if set, is the program's stdin, stdout and stderr, in place of pipes.
	Terminal *Terminal `json:"terminal,omitempty"`
}

// Terminal describes the user's terminal.
type Terminal struct {
	Type string `json:"type"` // as in $TERM
	Size
}

// Size is a terminal's, in characters.
type Size struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Exit is how a command ended.
type Exit struct {
	Code  int    `json:"code"`            // as a shell reports it
	Error string `json:"error,omitempty"` // why it did not start, or did not end by itself
}

// Streams are the user's ends of a command.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Resizes        <-chan Size
}

// Exec runs a command over conn, which it closes, and returns the exit code. If ctx
// ends first, the command is killed. A read of Stdin may outlast the call.
func Exec(ctx context.Context, conn io.ReadWriteCloser, command Command, user Streams) (int, error) {
	mux, err := yamux.Client(conn, muxConfig())
	if err != nil {
		return 0, err
	}
	defer mux.Close()
	streams, err := takeStreams(mux.OpenStream)
	if err != nil {
		return 0, ErrBroken
	}
	go sendControl(streams[controlStream], command, user.Resizes)
	go func() {
		_, _ = io.Copy(streams[stdinStream], user.Stdin) // a failure ends the input, as it would for a local program
		_ = streams[stdinStream].Close()
	}()

	var exit Exit
	receivers, receiving := errgroup.WithContext(ctx)
	context.AfterFunc(receiving, func() { _ = mux.Close() })
	for stream, to := range map[int]io.Writer{stdoutStream: user.Stdout, stderrStream: user.Stderr} {
		receivers.Go(func() error { return copyOutput(to, streams[stream]) })
	}
	receivers.Go(func() error {
		if json.NewDecoder(streams[controlStream]).Decode(&exit) != nil {
			return ErrBroken
		}
		return nil
	})
	switch err := receivers.Wait(); {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case err != nil:
		return 0, err
	case exit.Error != "":
		return 0, errors.New(exit.Error)
	}
	return exit.Code, nil
}

func takeStreams(next func() (*yamux.Stream, error)) (streams [commandStreams]*yamux.Stream, err error) {
	for i := 0; i < len(streams) && err == nil; i++ {
		streams[i], err = next()
	}
	return streams, err
}

func sendControl(control *yamux.Stream, command Command, resizes <-chan Size) {
	out := json.NewEncoder(control)
	for err := out.Encode(command); err == nil; {
		select {
		case size := <-resizes:
			err = out.Encode(size)
		case <-control.Session().CloseChan():
			return
		}
	}
}

// copyOutput ignores a stream that breaks, since the lack of an exit tells of that.
func copyOutput(to io.Writer, from *yamux.Stream) error {
	_, err := io.Copy(to, from)
	if from.Session().IsClosed() {
		return nil
	}
	return err
}

// ServeExec is the node's side of [Exec]. The context that run gets ends when the user
// has gone. All its output must have been written when it returns.
func ServeExec(ctx context.Context, conn io.ReadWriteCloser, run func(context.Context, Command, Streams) Exit) {
	mux, ctx, err := serve(ctx, conn)
	if err != nil {
		return
	}
	defer mux.Close()
	streams, err := takeStreams(mux.AcceptStream)
	if err != nil {
		return
	}
	allowance := &io.LimitedReader{R: streams[controlStream], N: maxControlBytes}
	control, resizes := json.NewDecoder(allowance), make(chan Size)
	var command Command
	exit := Exit{Error: "the command is empty, unreadable, or above the limit of 1MiB"}
	if control.Decode(&command) == nil && len(command.Argv) > 0 {
		go func() {
			for size := (Size{}); control.Decode(&size) == nil; allowance.N = maxControlBytes {
				select {
				case resizes <- size:
				case <-ctx.Done():
				}
			}
		}()
		exit = run(ctx, command, Streams{streams[stdinStream], streams[stdoutStream], streams[stderrStream], resizes})
	}
	_, _ = streams[stdoutStream].Close(), streams[stderrStream].Close()
	if json.NewEncoder(streams[controlStream]).Encode(exit) == nil {
		<-ctx.Done() // closing first might cost the user the last of the output
	}
}

// serve starts the node's side of a session. The two end together: it and the context.
func serve(ctx context.Context, conn io.ReadWriteCloser) (*yamux.Session, context.Context, error) {
	mux, err := yamux.Server(conn, muxConfig())
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		select {
		case <-mux.CloseChan():
		case <-ctx.Done():
			_ = mux.Close()
		}
	}()
	return mux, ctx, nil
}
