// Package session is what a user and a node say to each other once the servers have
// joined them: a command to run inside a task, or connections to one of its ports.
// The servers pass the bytes on without reading them.
//
// A session is multiplexed with yamux, and the user opens every stream. So input that
// nobody reads holds up nothing else, and each side notices when the other has gone.
package session

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/hashicorp/yamux"
)

// Protocol is what a request for a session asks to be upgraded to.
const Protocol = "muster-session"

// ErrBroken means that a session ended before its work did.
var ErrBroken = errors.New("the connection to the task was lost")

func muxConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	// Together these are how long a peer that has silently gone is believed in.
	config.KeepAliveInterval, config.ConnectionWriteTimeout = 15*time.Second, 45*time.Second
	config.StreamCloseTimeout = 0 // a stream may stay half closed for as long as its ends like
	config.StreamOpenTimeout = 0  // one that is closed before it is accepted, like an empty stdin, is never acknowledged
	config.LogOutput = io.Discard
	return config
}

// SetUpgrade gives a request or a response the headers that start a session.
func SetUpgrade(header http.Header) {
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", Protocol)
}
