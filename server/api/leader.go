package api

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/muster/muster/server/consensus"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/view"
)

const (
	// leaderWait covers an election or two. The client's own timeout is longer.
	leaderWait = 5 * time.Second
	// briefWait is for a route that has an answer without a leader.
	briefWait = time.Second
	// retryPause is for a leader that failed a request, and yet may not be replaced.
	retryPause = 100 * time.Millisecond
)

var (
	// errNoLeader means that a request can safely be tried on the next leader.
	errNoLeader = problem(http.StatusServiceUnavailable,
		"the cluster has no leader: an election is under way, or half or more of its servers are down; `muster cluster status` shows which")
	errUncertain = problem(http.StatusServiceUnavailable,
		"the leader was lost during this write, which may or may not have happened; with an %s, a write is safe to repeat", view.KeyHeader)
	errMisdirected = problem(http.StatusMisdirectedRequest, "this server is not the leader")
)

// deliver has the request answered by the server that its route calls for.
func (x *exchange) deliver() error {
	if x.route.venue == here || x.route.venue == hereUnread {
		return x.answer()
	}
	if term := x.api.config.Consensus.Term(); term != nil {
		if err := x.lead(term); !errors.Is(err, errNoLeader) {
			return err
		}
	}
	if x.route.venue == onLeader || x.forwarded() {
		return x.seekLeader(leaderWait)
	}
	err := x.seekLeader(briefWait)
	// A server that has just started may not know the caller yet.
	if x.term = nil; errors.Is(err, errNoLeader) && x.authorize(x.api.feed.State()) == nil {
		return x.route.handle(x)
	}
	return err
}

// seekLeader tries each leader that appears, until one answers or time is up.
func (x *exchange) seekLeader(patience time.Duration) error {
	node := x.api.config.Consensus
	ctx, cancel := context.WithTimeout(x.r.Context(), patience)
	defer cancel()
	for {
		changed := node.Changed()
		term, address, err := node.WaitLeader(ctx)
		switch {
		case err != nil:
			return errNoLeader
		case term != nil:
			err = x.lead(term)
		case x.forwarded():
			return errMisdirected // one hop at most, so there can be no loop
		default:
			err = x.forward(address, patience)
		}
		if !errors.Is(err, errNoLeader) {
			return err
		}
		select {
		case <-changed:
		case <-time.After(retryPause):
		case <-ctx.Done():
			return errNoLeader
		}
	}
}

// forwarded reports whether the request came through another server. That is all
// that a server's certificate means here: it grants nothing.
func (x *exchange) forwarded() bool { return identity.PeerOf(x.r.TLS).Role == identity.RoleServer }

// lead answers as the leader. A deposed leader may not know it yet, so all that it
// says rests on a quorum: a write by committing, and the rest by asking.
func (x *exchange) lead(term *consensus.Term) error {
	x.term, x.committed = term, false
	if x.reads() {
		if err := x.verify(); err != nil {
			return err
		}
		_, address := x.api.config.Consensus.Leader()
		x.tellServers(address)
		return x.answer()
	}
	err := x.answer()
	if err != nil && !x.committed && !errors.Is(err, errUncertain) && x.verify() != nil {
		return errNoLeader
	}
	return err
}

func (x *exchange) verify() error {
	if x.term.Verify(x.r.Context()) != nil {
		return errNoLeader
	}
	return nil
}

// leaderLost is the error of a request that a leader may have acted on.
func (x *exchange) leaderLost() error {
	if x.reads() || x.idempotencyKey() != "" {
		return errNoLeader
	}
	return errUncertain
}

// whileLeading returns a context that ends with the request or with the term. A
// long request must, since a deposed leader may never hear of another change.
func (x *exchange) whileLeading() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(x.r.Context())
	go func(deposed <-chan struct{}) {
		select {
		case <-deposed:
			cancel(errNoLeader)
		case <-ctx.Done():
		}
	}(x.term.Done())
	return ctx, func() { cancel(nil) }
}

// tellServers lets the caller go straight to the leader next time, and find the
// others when it is gone.
func (x *exchange) tellServers(leader string) {
	x.w.Header().Set(view.LeaderHeader, leader)
	x.w.Header().Set(view.ServersHeader, strings.Join(x.api.config.Consensus.Addresses(), ","))
}
