//go:build linux

package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/muster/muster/server"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
)

// startFounder starts the first server, whose data directory is the cluster's own.
func (c *Cluster) startFounder(ctx context.Context) error {
	if _, err := os.Stat(c.serverDir(c.count() + 1)); err == nil {
		return fmt.Errorf("the cluster in %s has more servers than --servers %d: give it as before, or use another --data-dir", c.config.DataDir, c.count())
	}
	config := server.Config{
		Name: "s1", Listen: c.config.Listen, DataDir: c.config.DataDir, Logger: c.config.Logger,
		Init: &server.Founding{Admin: Caller(), NodeLease: structs.DefaultNodeLease, AllowSimulated: true, Storage: c.config.Storage},
	}
	if c.config.Ephemeral {
		config.DataDir, config.Listen = "", cmp.Or(config.Listen, "127.0.0.1:0")
		config.UploadDir = filepath.Join(c.config.DataDir, "uploads")
	}
	err := c.startServer(ctx, config)
	if err == nil {
		c.Admin, err = c.servers[0].Admin()
	}
	return err
}

// startOthers starts the rest of the servers, and waits until all are ready.
func (c *Cluster) startOthers(ctx context.Context) error {
	address, err := server.ResolveListen(c.config.Listen)
	if err != nil {
		return err
	}
	c.Admin.Servers = []string{c.servers[0].Address()}
	// A server joins only after those before it, so by the time that one needs a
	// token, all of the quorum is running.
	for number := 2; number <= c.count(); number++ {
		if address.Port != 0 {
			address.Port += 2
		}
		config := server.Config{Name: fmt.Sprint("s", number), Listen: address.String(), DataDir: c.serverDir(number), Logger: c.config.Logger}
		config.Logger = config.Logger.With("at", config.Name)
		err := c.startServer(ctx, config)
		if errors.Is(err, identity.ErrNotJoined) {
			if config.Join, err = c.joinToken(ctx, identity.RoleServer); err == nil {
				err = c.startServer(ctx, config)
			}
		}
		if err != nil {
			return err
		}
		c.Admin.Servers = append(c.Admin.Servers, c.servers[number-1].Address())
	}
	for _, s := range c.servers {
		if err := s.WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) startServer(ctx context.Context, config server.Config) error {
	s, err := server.Start(ctx, config)
	if err != nil {
		return err
	}
	c.servers = append(c.servers, s)
	c.running.Go(func() { c.end(s.Wait(c.ctx)) })
	return nil
}

func (c *Cluster) count() int { return max(1, c.config.Servers) }

func (c *Cluster) serverDir(number int) string {
	return filepath.Join(c.config.DataDir, fmt.Sprint("s", number))
}
