package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/muster/muster/structs/session"
)

// rawKeyboard makes a terminal raw at the first read. So Ctrl-C still interrupts the
// wait for a session, and after that it is the remote command's.
type rawKeyboard struct {
	io.Reader
	fd     int
	once   sync.Once
	before *term.State
}

func (k *rawKeyboard) Read(buffer []byte) (int, error) {
	var err error
	if k.once.Do(func() { k.before, err = term.MakeRaw(k.fd) }); err != nil {
		return 0, err
	}
	return k.Reader.Read(buffer)
}

func (k *rawKeyboard) restore() {
	k.once.Do(func() {}) // a first read may be under way, or yet to come
	if k.before != nil {
		_ = term.Restore(k.fd, k.before) // it fails only if the terminal has gone
	}
}

func sizeOf(fd int) session.Size {
	columns, rows, _ := term.GetSize(fd) // zero is how a terminal says that it does not know
	return session.Size{Rows: uint16(rows), Columns: uint16(columns)}
}

// watchSize yields a terminal's size whenever it changes, until ctx ends.
func watchSize(ctx context.Context, fd int) <-chan session.Size {
	changes, sizes := make(chan os.Signal, 1), make(chan session.Size)
	signal.Notify(changes, syscall.SIGWINCH)
	go func() {
		defer signal.Stop(changes)
		for {
			select {
			case <-changes:
			case <-ctx.Done():
				return
			}
			select {
			case sizes <- sizeOf(fd):
			case <-ctx.Done():
			}
		}
	}()
	return sizes
}
