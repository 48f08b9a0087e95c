package sdk

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"time"

	"github.com/muster/muster/structs/view"
)

// ErrUnreachable means that no server answered.
var ErrUnreachable = errors.New("cannot reach the cluster")

// final marks a failure that another try would not mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// send tries r on each server in turn, round after round, until read has taken
// an answer without error, or the request is refused, or there is no hope left.
func (c *Client) send(ctx context.Context, r *request, wait *backoff, read func(*http.Response) error) error {
	if err := r.prepare(ctx); err != nil {
		return err
	}
	for {
		var failures round
		for _, address := range c.servers.list() {
			began := time.Now()
			err := c.try(ctx, address, r, read)
			switch {
			case err == nil:
				return nil
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case !retriable(err):
				return err
			}
			if r.slow && time.Since(began) > 2*answerTimeout {
				wait.progressed() // no failure takes this long to show, so it was working in silence
			}
			failures.add(address, err, c.servers.everReached())
		}
		if !failures.hopeful || !wait.pause(ctx) {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return failures.err()
		}
	}
}

var errNoConnection = errors.New("no connection was made in time")

// try sends r to one server, and has read take the answer.
func (c *Client) try(ctx context.Context, address string, r *request, read func(*http.Response) error) error {
	if r.slow {
		// Streams queue for a connection, and behind a server that is switched off each
		// would wait for all the others to time out.
		limited, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		timer := time.AfterFunc(answerTimeout, func() { cancel(errNoConnection) })
		defer timer.Stop()
		ctx = httptrace.WithClientTrace(limited, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { timer.Stop() }})
	}
	response, err := c.roundTrip(ctx, address, r)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }() // read may have taken it, and left another
	return read(response)
}

func retriable(err error) bool {
	if problem, refused := errors.AsType[*view.Problem](err); refused {
		return problem.Status == http.StatusServiceUnavailable
	}
	return !errors.As(err, new(final))
}

// round is what went wrong in one try of every server.
type round struct {
	hopeful bool          // another round may go better
	busy    *view.Problem // a server's own word on why it cannot answer yet
	foreign bool          // something answered that is not this cluster
	causes  []string
}

func (r *round) add(address string, err error, everReached bool) {
	if problem, busy := errors.AsType[*view.Problem](err); busy {
		r.busy, r.hopeful = problem, true
		return
	}
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)), errors.As(err, new(tls.RecordHeaderError)),
		network != nil && network.Op == "remote error":
		r.foreign = true
	case network != nil && network.Op == "dial":
		// A cluster that has answered before is probably restarting. One that never
		// has is probably not there.
		r.hopeful = r.hopeful || everReached
		err = network.Err
	default:
		r.hopeful = true
	}
	r.causes = append(r.causes, fmt.Sprintf("%s: %v", address, err))
}

func (r *round) err() error {
	if r.busy != nil {
		return r.busy
	}
	advice := "check that a server is running there (`muster dev` starts one on this machine), or use `muster login` for another cluster"
	if r.foreign {
		advice = "what answers there is not the cluster that you logged in to; if it was made anew, use `muster login` with a new token"
	}
	return fmt.Errorf("%w (%s): %s", ErrUnreachable, strings.Join(r.causes, "; "), advice)
}

// The pauses between rounds double from the first to the longest.
const (
	firstPause   = 20 * time.Millisecond
	longestPause = 500 * time.Millisecond
)

// backoff spaces out the rounds of one request.
type backoff struct {
	patience time.Duration
	since    time.Time // when the trouble began
	next     time.Duration
}

// streamPatience multiplies a client's patience. At the default, that outlasts a
// node's lease, after which its work is either back or lost.
const streamPatience = 4

func (c *Client) newBackoff(factor int) *backoff {
	return &backoff{patience: time.Duration(factor) * c.Patience}
}

// progressed gives a stream that is working again all its patience back.
func (b *backoff) progressed() { b.next = 0 }

// pause waits a while, and reports whether to try again.
func (b *backoff) pause(ctx context.Context) bool {
	if b.next == 0 {
		b.since, b.next = time.Now(), firstPause
	}
	if time.Since(b.since) >= b.patience {
		return false
	}
	jittered := b.next/2 + rand.N(b.next/2)
	b.next = min(2*b.next, longestPause)
	select {
	case <-time.After(jittered):
		return true
	case <-ctx.Done():
		return false
	}
}
