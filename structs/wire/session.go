package wire

import (
	"io"

	"github.com/muster/muster/structs"
)

// SessionRequest asks for a way into a running allocation. After the [Response], its
// stream carries package session's protocol both ways.
type SessionRequest struct {
	Epoch structs.Epoch
	Alloc structs.AllocID
	Port  int // to connect to; zero to run a command
}

// Splice copies between two connections until either ends, and then closes both.
func Splice(a, b io.ReadWriteCloser) {
	ended := make(chan struct{}, 2)
	pass := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from) // the ends find out for themselves
		ended <- struct{}{}
	}
	go pass(a, b)
	go pass(b, a)
	<-ended
	_, _ = a.Close(), b.Close()
}
