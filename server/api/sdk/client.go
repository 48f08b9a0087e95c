// Package sdk is the Go client of Muster's HTTP API.
//
// A [Client] finds a live server, follows the leader and rides out an election.
// Each write carries an idempotency key that is kept across retries, so it
// happens once. When a server refuses a request, the error is a [*view.Problem];
// when none can be reached, it wraps [ErrUnreachable].
//
// Wherever a method takes a job as a string, that is the job's id or the name of
// the caller's latest job.
package sdk

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/muster/muster/structs/identity"
)

// DefaultPatience is far longer than an election.
const DefaultPatience = 30 * time.Second

const (
	// connectTimeout is how long a machine that is switched off delays a request.
	connectTimeout = 3 * time.Second
	// answerTimeout gives up on a server that has hung. It is longer than a server
	// waits for a leader.
	answerTimeout = 10 * time.Second
	// maxIdleConnections keeps one connection for each caller in a busy program.
	maxIdleConnections = 256
)

// Client calls one cluster as one user. It is safe for concurrent use.
type Client struct {
	// Patience is how long a request is retried while the cluster has no leader.
	// Watches, waits and followed logs have four times as long, since they stand
	// for work that outlasts an outage. Set it before the first call.
	Patience time.Duration

	servers       *directory
	authorization []string
	// Short calls use HTTP/1.1, which costs less for each request. Streams share
	// HTTP/2 connections, whose pings notice a server that has silently gone.
	calls, streams *http.Transport
	// A session takes over an HTTP/1.1 connection, and may first wait for its task.
	sessions *http.Transport
}

// New returns a client. It makes no connection until the first call.
func New(config Config) (*Client, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	settings, err := identity.UserTLS(config.CA)
	if err != nil {
		return nil, fmt.Errorf(`"ca": %w`, err)
	}
	c := &Client{
		Patience:      DefaultPatience,
		servers:       newDirectory(config.Servers),
		authorization: []string{"Bearer " + config.Token},
		calls:         newTransport(settings),
		sessions:      newTransport(settings),
		streams:       newTransport(settings),
	}
	c.calls.ResponseHeaderTimeout = answerTimeout
	c.streams.ForceAttemptHTTP2 = true
	// Streams that start together wait for one handshake, instead of making one each.
	// A connection that is full no longer counts, so this does not limit them.
	c.streams.MaxConnsPerHost = 1
	c.streams.HTTP2 = &http.HTTP2Config{SendPingTimeout: answerTimeout / 2, PingTimeout: answerTimeout / 2}
	return c, nil
}

func newTransport(settings *tls.Config) *http.Transport {
	return &http.Transport{
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     settings.Clone(),
		TLSHandshakeTimeout: answerTimeout,
		MaxIdleConnsPerHost: maxIdleConnections,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
	}
}

// Servers lists the configured servers and those that the client has learned of
// since. Saving them lets a later client outlive the ones it was first given.
func (c *Client) Servers() []string { return slices.Clone(c.servers.list()) }

// Close drops the idle connections.
func (c *Client) Close() {
	c.calls.CloseIdleConnections()
	c.streams.CloseIdleConnections()
	c.sessions.CloseIdleConnections()
}

type idempotencyKey struct{}

// WithIdempotencyKey returns a context for one write, which then happens once
// even if the whole program is run again within a day.
func WithIdempotencyKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, idempotencyKey{}, key)
}
