//go:build linux

// Package local runs a whole cluster, servers and client, in one process. They
// are the ordinary ones, and speak to one another over TLS.
package local

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/muster/muster/client"
	"github.com/muster/muster/client/host"
	"github.com/muster/muster/server"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/view"
)

// Config describes a local cluster.
type Config struct {
	DataDir   string // an ephemeral cluster makes a temporary one if this is empty
	Listen    string // by default, server.DefaultListen, or any port if ephemeral
	Servers   int    // by default, one
	Simulate  string // the path of a file of nodes, to have in place of this machine
	OpenCLCPU bool
	Storage   string // for jobs' output; by default there is none
	Copies    string // for tasks' copies of uploads; by default they are in DataDir
	// Ephemeral keeps the state in one server's memory, and ends the tasks with the
	// process.
	Ephemeral bool
	Logger    *slog.Logger
}

// Cluster is a running local cluster.
type Cluster struct {
	Admin sdk.Config

	config    Config
	temporary bool
	servers   []*server.Server
	nodes     *Nodes

	// ctx ends when the cluster is closed, or when a part of it fails.
	ctx     context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
}

var errClosed = errors.New("the local cluster was closed")

// clientFolder is the client's data directory, within the cluster's.
const clientFolder = "client"

// Start returns once the cluster's nodes are registered. The cluster outlasts ctx.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	c := &Cluster{config: config}
	c.ctx, c.end = context.WithCancelCause(context.WithoutCancel(ctx))
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	if c.config.Ephemeral && c.config.DataDir == "" {
		if c.config.DataDir, err = makeTemporary(c.config.Logger); err != nil {
			return err
		}
		c.temporary = true
		// Under sudo, the task runs as another account in a folder beneath.
		if err := os.Chmod(c.config.DataDir, 0o711); err != nil {
			return err
		}
	}
	// The first server goes first, since it locks the data directory.
	if err := c.startFounder(ctx); err != nil {
		return err
	}
	clientDir := filepath.Join(c.config.DataDir, clientFolder)
	c.nodes, err = OpenNodes(ctx, host.Config{
		DataDir: clientDir, Advertise: "127.0.0.1", OpenCLCPU: c.config.OpenCLCPU, Ephemeral: c.config.Ephemeral,
		Copies: c.config.Copies, Logger: c.config.Logger,
	}, c.config.Simulate)
	if err != nil {
		return err
	}
	if err := c.startOthers(ctx); err != nil {
		return err
	}
	return c.startClient(ctx, clientDir)
}

func (c *Cluster) startClient(ctx context.Context, dataDir string) error {
	self, err := identity.OpenClient(ctx, dataDir, nil)
	if errors.Is(err, identity.ErrNotJoined) {
		var token *identity.Token
		if token, err = c.joinToken(ctx, identity.RoleClient); err == nil {
			self, err = identity.OpenClient(ctx, dataDir, token)
		}
	}
	if err != nil {
		return err
	}
	if err := self.Remember(c.Admin.Servers); err != nil {
		return err
	}
	joined := make(chan struct{})
	c.running.Go(func() {
		c.end(client.Run(c.ctx, client.Config{
			Identity: self, Machines: c.nodes.Machines, Logger: c.config.Logger, Joined: func() { close(joined) },
		}))
	})
	select {
	case <-joined:
		return nil
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Cluster) joinToken(ctx context.Context, role identity.Role) (*identity.Token, error) {
	api, err := sdk.New(c.Admin)
	if err != nil {
		return nil, err
	}
	defer api.Close()
	token, err := api.JoinToken(ctx, view.JoinTokenRequest{Role: string(role)})
	if err != nil {
		return nil, err
	}
	return identity.ParseToken(token.Token)
}

// Wait returns nil when ctx ends, or before that why the cluster cannot go on.
func (c *Cluster) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

// Close stops the cluster. Unless it is ephemeral its tasks run on, for the next
// start to find.
func (c *Cluster) Close() error {
	c.end(errClosed)
	c.running.Wait()
	var failures []error
	if c.nodes != nil {
		failures = append(failures, c.nodes.Close())
	}
	for _, s := range slices.Backward(c.servers) {
		failures = append(failures, s.Close())
	}
	if c.temporary {
		failures = append(failures, os.RemoveAll(c.config.DataDir))
	}
	return errors.Join(failures...)
}
