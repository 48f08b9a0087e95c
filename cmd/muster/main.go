// Muster schedules GPU training, batch work and services on a team's own Linux
// machines. This one program is its server, its client and its command line.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/muster/muster/cmd/muster/render"
)

// The exit codes that are not a task's own. They follow timeout(1), docker and
// the shell.
const (
	exitFailed      = 1
	exitTimeLimit   = 124
	exitMuster      = 125 // Muster itself failed
	exitInterrupted = 130
)

// exitCode is the error of a command that has said all it has to say, and only
// wants the process to end with this code.
type exitCode int //nolint:errname // it is a result more than a failure

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

func main() { os.Exit(execute()) }

// execute runs the command line. A command's context ends at the first SIGINT
// or SIGTERM, and the second one ends the process.
func execute() int {
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer release()
	context.AfterFunc(ctx, release)

	err := newRootCommand().ExecuteContext(ctx)
	var code exitCode
	switch {
	case err == nil:
		return 0
	case errors.As(err, &code):
		return int(code)
	case ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))):
		return exitInterrupted
	}
	fmt.Fprintln(os.Stderr, "muster:", render.Paragraph(err.Error()))
	return exitMuster
}

// interruptible lets Ctrl-C end a read that takes no context. The read is
// abandoned, for the process to exit.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
