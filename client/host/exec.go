package host

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/keeper"
	"github.com/muster/muster/structs/session"
)

// exec has the keeper run a command, and passes its streams to and from the user.
func (v visit) exec(ctx context.Context, command session.Command, user session.Streams) session.Exit {
	v.carried.Add(1) // even a silent command is a sign of life
	guest := keeper.Guest{Key: v.key, Argv: command.Argv}
	var ends stdio
	defer ends.close()
	var err error
	if terminal := command.Terminal; terminal != nil {
		guest.Terminal = cmp.Or(terminal.Type, "dumb")
		err = ends.openTerminal(ctx, terminal.Size, user.Resizes)
	} else {
		err = ends.openPipes()
	}
	if err != nil {
		return session.Exit{Error: "the node could not make the command's streams: " + err.Error()}
	}

	go func() {
		_, _ = io.Copy(countedWriter{ends.input, v.carried}, user.Stdin) // a command need not read it all
		if command.Terminal == nil {
			_ = ends.input.Close()
		}
	}()
	var outputs sync.WaitGroup
	for i, output := range ends.outputs {
		to := []io.Writer{user.Stdout, user.Stderr}[i]
		outputs.Go(func() { pass(countedWriter{to, v.carried}, output) })
	}
	exit, err := keeper.Exec(ctx, v.path("keeper"), guest, ends.command)
	for _, output := range ends.outputs {
		_ = output.SetReadDeadline(time.Now()) // what the command left running may hold it open for ever
	}
	outputs.Wait()
	if err != nil {
		return session.Exit{Error: "the node's keeper does not answer: " + err.Error()}
	}
	return exit
}

// maxBuffered is the most that a pipe or a terminal holds.
const maxBuffered = 1 << 20

// pass copies output until it ends. After its deadline, it takes only what is there.
func pass(to io.Writer, output *os.File) {
	if _, err := io.Copy(to, output); !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	rest, length := make([]byte, maxBuffered), 0
	control(output, func(fd int) {
		for n := 0; n >= 0 && length < len(rest); length += max(n, 0) {
			if n, _ = unix.Read(fd, rest[length:]); n == 0 {
				return
			}
		}
	})
	_, _ = to.Write(rest[:length]) // it fails only if the user has gone
}

// control lends a file's descriptor, unless it is closed. Fd would make it blocking.
func control(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// stdio is both ends of a command's streams.
type stdio struct {
	command [3]*os.File
	input   *os.File
	outputs []*os.File // stdout, and stderr unless that is the same
}

func (s *stdio) openPipes() (err error) {
	s.outputs = make([]*os.File, 2)
	s.command[0], s.input, err = os.Pipe()
	for i := 0; i < len(s.outputs) && err == nil; i++ {
		s.outputs[i], s.command[i+1], err = os.Pipe()
	}
	return err
}

func (s *stdio) openTerminal(ctx context.Context, size session.Size, resizes <-chan session.Size) error {
	ours, theirs, err := pty.Open()
	if err != nil {
		return err
	}
	*s = stdio{[3]*os.File{theirs, theirs, theirs}, ours, []*os.File{ours}}
	control(ours, func(fd int) { err = unix.SetNonblock(fd, true) }) // or deadlines would not work
	resize := func(size session.Size) {
		control(ours, func(fd int) {
			_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
		})
	}
	resize(size)
	go func() {
		for {
			select {
			case size := <-resizes:
				resize(size)
			case <-ctx.Done():
				return
			}
		}
	}()
	return err
}

func (s *stdio) close() {
	for _, file := range append(append(s.outputs, s.input), s.command[:]...) {
		_ = file.Close() // some are closed already, or were never opened
	}
}
