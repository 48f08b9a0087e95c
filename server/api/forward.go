package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"time"

	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/session"
	"github.com/muster/muster/structs/view"
)

// newTransport uses HTTP/2, so that many streams share a connection.
func newTransport(self *identity.Server) *http.Transport {
	return &http.Transport{
		DialContext:         (&net.Dialer{Timeout: leaderWait}).DialContext,
		TLSClientConfig:     self.PeerTLS(),
		TLSHandshakeTimeout: leaderWait,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
		ForceAttemptHTTP2:   true,
		MaxConnsPerHost:     1, // one handshake at a time; a connection that is full no longer counts
		HTTP2: &http.HTTP2Config{
			SendPingTimeout: leaderWait, PingTimeout: leaderWait,
			MaxReceiveBufferPerStream: 256 << 10, // what a reader who has stalled can make this server hold
		},
	}
}

// forward passes the request to the leader, and its answer back as it comes.
func (x *exchange) forward(leader string, patience time.Duration) error {
	ctx, cancel := context.WithCancel(x.r.Context())
	defer cancel()
	go func() {
		defer cancel()
		x.api.awaitSuccessor(ctx, leader, patience)
	}()

	// The transport may still be reading the body after the handler has returned.
	body := bytes.NewReader(bytes.Clone(x.body))
	request, err := http.NewRequestWithContext(ctx, x.r.Method, "https://"+leader+x.r.URL.RequestURI(), body)
	if err != nil {
		return err
	}
	for _, name := range []string{"Authorization", "Accept", view.KeyHeader} {
		request.Header[name] = x.r.Header[name]
	}
	transport := x.api.toLeader
	if x.upgrades() {
		transport = x.api.upgrades
		session.SetUpgrade(request.Header)
	}
	response, err := transport.RoundTrip(request)
	if network, is := errors.AsType[*net.OpError](err); is && network.Op == "dial" {
		return errNoLeader
	} else if err != nil {
		return x.leaderLost()
	}
	defer response.Body.Close()
	if response.StatusCode == errMisdirected.Status {
		return errNoLeader
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		return x.splice(ctx, response.Body.(io.ReadWriteCloser))
	}

	maps.Copy(x.w.Header(), response.Header)
	x.tellServers(leader)
	x.w.WriteHeader(response.StatusCode)
	out := newStream(x.w)
	if response.ContentLength < 0 {
		err = out.control.Flush() // a stream may have nothing to say for a long time
	}
	if err == nil {
		_, err = io.Copy(out, response.Body)
	}
	for name, values := range response.Trailer {
		// One that was only announced would keep an HTTP/2 stream from ever ending.
		if len(values) > 0 {
			x.w.Header()[http.TrailerPrefix+name] = values
		}
	}
	return out.end(err)
}

// awaitSuccessor returns when another server leads, when none has for a while, or
// when ctx ends. A leader that is cut off closes no connection.
func (a *API) awaitSuccessor(ctx context.Context, leader string, patience time.Duration) {
	for {
		changed := a.config.Consensus.Changed()
		election, cancel := context.WithTimeout(ctx, patience)
		_, current, err := a.config.Consensus.WaitLeader(election)
		cancel()
		if err != nil || current != leader {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
