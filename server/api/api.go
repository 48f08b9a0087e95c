// Package api is the HTTP API. Its routes are one table, in routes.go.
//
// Any server takes any request, and the leader answers it: a follower passes the
// request on as it came, so the leader alone decides who the caller is and what is
// true.
package api

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"

	"github.com/muster/muster/server/consensus"
	"github.com/muster/muster/server/planner"
	"github.com/muster/muster/server/scheduler"
	"github.com/muster/muster/server/uploads"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/wire"
)

// Config is what the API needs of its server.
type Config struct {
	Consensus *consensus.Node
	Identity  *identity.Server
	Nodes     Nodes
	Board     *planner.Board
	Uploads   *uploads.Store
	Logger    *slog.Logger
}

// Nodes is what the leader knows of its nodes outside the replicated state.
type Nodes interface {
	// OpenLog streams a log until the context ends.
	OpenLog(context.Context, structs.NodeID, wire.LogRequest) (io.ReadCloser, error)
	// OpenSession returns the user's end of a session, which ends with the context.
	OpenSession(context.Context, structs.NodeID, wire.SessionRequest) (io.ReadWriteCloser, error)
	// Copy streams an archive of an allocation's files, which ends with [io.EOF] only if it is whole.
	Copy(context.Context, structs.NodeID, wire.CopyRequest) (io.ReadCloser, error)
	Usage(structs.NodeID, structs.AllocID) (structs.Usage, bool)
}

// API is one server's [http.Handler]. A stream lasts until its request's context
// ends, so the server that runs it should have no write timeout.
type API struct {
	config    Config
	feed      *consensus.Feed
	usage     func(structs.NodeID, structs.AllocID) (structs.Usage, bool)
	admission scheduler.Admission
	inquiring chan struct{} // held while a why or a plan is worked out
	mux       *http.ServeMux
	toLeader  *http.Transport
	upgrades  *http.Transport // to the leader too, for sessions
}

// New returns the API of a server.
func New(config Config) *API {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	a := &API{config: config, feed: config.Consensus.Feed(), usage: config.Nodes.Usage, toLeader: newTransport(config.Identity)}
	a.mux, a.inquiring = a.newMux(), make(chan struct{}, 1)
	a.upgrades = newUpgradeTransport(config.Identity)
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.mux.ServeHTTP(w, r) }

// Close drops the idle connections to other servers.
func (a *API) Close() { a.toLeader.CloseIdleConnections() }
