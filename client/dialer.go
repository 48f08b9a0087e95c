package client

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/wire"
)

const (
	// A server that has not greeted a node by then is taken to be stuck. Each
	// failure gives the next one longer, in case they are all just busy.
	firstPatience = 2 * time.Second
	maxPatience   = 16 * time.Second
	// The pauses between tries are random up to a bound that doubles, so that a
	// fleet does not come back in step.
	firstPause = 20 * time.Millisecond
	maxPause   = 500 * time.Millisecond
	// maxDials keeps a simulated fleet's handshakes from timing one another out.
	maxDials = 64
)

// dialer finds the leader. All a client's nodes share what it learns.
type dialer struct {
	identity *identity.Client
	logger   *slog.Logger
	dials    chan struct{}

	mu         sync.Mutex
	leader     string // where to try first; empty if unknown
	turn       int    // among the servers, otherwise
	connected  bool   // as last logged
	complained bool   // since then
}

// refusal is the leader's word that a node cannot join.
type refusal struct {
	why     string
	removed bool
}

func (r *refusal) Error() string { return r.why }

func newDialer(id *identity.Client, logger *slog.Logger) *dialer {
	return &dialer{identity: id, logger: logger, dials: make(chan struct{}, maxDials), turn: rand.N(1024)}
}

// connect keeps trying until a leader greets the node or refuses it, or ctx ends.
func (d *dialer) connect(ctx context.Context, profile structs.NodeProfile) (*link, error) {
	pause, patience := firstPause, firstPatience
	for {
		l, err := d.dial(ctx, profile, patience)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, context.DeadlineExceeded):
			patience = min(2*patience, maxPatience)
		case err != nil:
		case l.greeting.Node != 0:
			return l, nil
		case l.greeting.Refusal != "":
			return nil, &refusal{l.greeting.Refusal, l.greeting.Removed}
		}
		rest(ctx, pause)
		pause = min(2*pause, maxPause)
	}
}

func rest(ctx context.Context, atMost time.Duration) {
	select {
	case <-time.After(rand.N(atMost)):
	case <-ctx.Done():
	}
}

// dial tries one server. The link is open only if that greeted the node.
func (d *dialer) dial(ctx context.Context, profile structs.NodeProfile, patience time.Duration) (l *link, err error) {
	select {
	case d.dials <- struct{}{}:
		defer func() { <-d.dials }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	address := d.next()
	attempt, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := d.identity.Dial(attempt, address, wire.Protocol)
	if err == nil {
		l = newLink(ctx, address, conn)
		inTime := context.AfterFunc(attempt, func() { l.hangUp(attempt.Err()) })
		if err = l.hello(conn, profile); !inTime() {
			err = attempt.Err()
		}
		if err != nil || l.greeting.Node == 0 {
			l.hangUp(err)
		}
	}
	if ctx.Err() == nil {
		d.learn(address, l, err)
	}
	return l, err
}

func (d *dialer) next() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.leader != "" {
		return d.leader
	}
	servers := d.identity.Servers()
	d.turn++
	return servers[d.turn%len(servers)]
}

// learn takes what a try has shown, and logs it if it is new.
func (d *dialer) learn(address string, l *link, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case err != nil:
		d.leader = ""
		if !d.connected && !d.complained {
			d.complained = true
			d.logger.Warn("cannot reach a server, and will keep trying", "address", address, "error", err)
		}
		return
	case l.greeting.Node == 0:
		d.leader = l.greeting.Leader
	case !d.connected:
		d.leader, d.connected, d.complained = address, true, false
		d.logger.Info("connected to the leader", "address", address)
	default:
		d.leader = address
	}
	d.remember(l.greeting.Servers)
}

// remember stores the servers' addresses, if there are any.
func (d *dialer) remember(servers []string) {
	if err := d.identity.Remember(servers); err != nil {
		d.logger.Warn("cannot store the servers' addresses", "error", err)
	}
}

// lost notes the end of a link, and pauses before the next.
func (d *dialer) lost(ctx context.Context, l *link, cause error) {
	d.mu.Lock()
	if d.connected && d.leader == l.address && ctx.Err() == nil {
		d.leader, d.connected = "", false
		d.logger.Warn("lost the leader", "address", l.address, "cause", cause)
	}
	d.mu.Unlock()
	rest(ctx, firstPause)
}
