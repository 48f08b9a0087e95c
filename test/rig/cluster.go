package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs/view"
)

// Options describe a cluster.
type Options struct {
	Binary  string
	Servers int
	Init    []string // more flags for `server --init`
	// Profiles, if set, is how the path of each daemon's CPU profile starts.
	Profiles string
}

// Cluster is some servers and clients, all of whose files are in one temporary
// folder.
type Cluster struct {
	Options
	Dir     string
	Servers []*Server
	Clients []*Process

	Admin sdk.Config
	API   *sdk.Client // acts as Admin
}

// Server is a server's process, and where it listens.
type Server struct {
	*Process
	Address string
}

// Start returns once the servers all vote and have a leader.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "muster")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Options: options, Dir: dir}
	// Tasks of other accounts must reach their own folders beneath it.
	if err := errors.Join(os.Chmod(dir, 0o755), c.startServers(ctx)); err != nil {
		return nil, errors.Join(fmt.Errorf("%w%s", err, Logs(c.Processes())), c.Close())
	}
	return c, nil
}

func (c *Cluster) startServers(ctx context.Context) error {
	first, err := c.addServer(append([]string{"--init"}, c.Init...)...)
	if err != nil {
		return err
	}
	err = first.Await(ctx, func() (err error) {
		c.Admin, err = sdk.Load(filepath.Join(c.DataDir(first.Name), "admin.json"))
		return err
	})
	if err != nil {
		return err
	}
	if c.API, err = sdk.New(c.Admin); err != nil {
		return err
	}
	if err := c.AwaitServers(ctx); err != nil {
		return err
	}
	for len(c.Servers) < c.Options.Servers {
		token, err := c.joinToken(ctx, "server")
		if err != nil {
			return err
		}
		if _, err := c.addServer("--join", token); err != nil {
			return err
		}
	}
	if err := c.AwaitServers(ctx); err != nil {
		return err
	}
	c.Admin.Servers = nil
	for _, server := range c.Servers {
		c.Admin.Servers = append(c.Admin.Servers, server.Address)
	}
	return c.Admin.Save(c.ConfigPath())
}

func (c *Cluster) addServer(flags ...string) (*Server, error) {
	address, err := FreeAddress(2)
	if err != nil {
		return nil, err
	}
	process, err := c.daemon("server", fmt.Sprint("s", len(c.Servers)+1), append(flags, "--listen", address.String()))
	if err != nil {
		return nil, err
	}
	server := &Server{process, address.String()}
	c.Servers = append(c.Servers, server)
	return server, nil
}

// AwaitServers returns once every server is a healthy voter, and one leads.
func (c *Cluster) AwaitServers(ctx context.Context) error {
	for _, server := range c.Servers {
		err := server.Await(ctx, func() error {
			status, err := c.API.Cluster(ctx)
			votes := func(s view.Server) bool { return s.Name == server.Name && s.Voter && s.Healthy }
			if err == nil && (status.Leader == "" || !slices.ContainsFunc(status.Servers, votes)) {
				err = fmt.Errorf("the leader is %q, and the servers are %+v", status.Leader, status.Servers)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Leader returns the server that leads now.
func (c *Cluster) Leader(ctx context.Context) (*Server, error) {
	status, err := c.API.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	for _, server := range c.Servers {
		if server.Name == status.Leader {
			return server, nil
		}
	}
	return nil, errors.New("no server leads")
}

// AddClient starts a client, and returns once its node is ready.
func (c *Cluster) AddClient(ctx context.Context, name string, flags ...string) (*Process, error) {
	client, err := c.addClient(ctx, name, flags)
	if err != nil {
		return nil, err
	}
	return client, client.Await(ctx, func() error {
		node, err := c.API.Node(ctx, name)
		if err == nil && node.State != view.NodeReady {
			err = fmt.Errorf("its node is %s", node.State)
		}
		return err
	})
}

// Simulate starts one client for all the nodes of a nodes.csv, given as its lines,
// and returns once they are ready. They must be the cluster's only nodes.
func (c *Cluster) Simulate(ctx context.Context, header string, rows []string) error {
	path := filepath.Join(c.Dir, "nodes.csv")
	if err := os.WriteFile(path, []byte(header+"\n"+strings.Join(rows, "\n")+"\n"), 0o600); err != nil {
		return err
	}
	client, err := c.addClient(ctx, "nodes", []string{"--simulate", path})
	if err != nil {
		return err
	}
	return client.Await(ctx, func() error {
		status, err := c.API.Cluster(ctx)
		if ready := status.Nodes[view.NodeReady]; err == nil && ready != len(rows) {
			err = fmt.Errorf("%d of %d nodes are ready", ready, len(rows))
		}
		return err
	})
}

func (c *Cluster) addClient(ctx context.Context, name string, flags []string) (*Process, error) {
	token, err := c.joinToken(ctx, "client")
	if err != nil {
		return nil, err
	}
	client, err := c.daemon("client", name, append([]string{"--join", token}, flags...))
	if err == nil {
		c.Clients = append(c.Clients, client)
	}
	return client, err
}

// joinToken returns the path of a file with a new token.
func (c *Cluster) joinToken(ctx context.Context, role string) (string, error) {
	token, err := c.API.JoinToken(ctx, view.JoinTokenRequest{Role: role})
	if err != nil {
		return "", fmt.Errorf("making a token for a %s: %w", role, err)
	}
	path := filepath.Join(c.Dir, fmt.Sprintf("%s-%d.token", role, len(c.Processes())))
	return path, os.WriteFile(path, []byte(token.Token+"\n"), 0o600)
}

func (c *Cluster) daemon(role, name string, flags []string) (*Process, error) {
	process := &Process{
		Name: name, Dir: c.Dir,
		Argv: append([]string{c.Binary, role, "--name", name, "--data-dir", c.DataDir(name)}, flags...),
		// The first server logs its user in, and OpenCL drivers keep a cache. Neither
		// must happen in the user's real home.
		Env: []string{sdk.ConfigVariable + "=" + c.ConfigPath(), "XDG_CACHE_HOME=" + filepath.Join(c.Dir, "cache")},
	}
	if c.Profiles != "" {
		process.Env = append(process.Env, "MUSTER_CPU_PROFILE="+c.Profiles+name+".prof")
	}
	return process, process.Start()
}

// DataDir is the data directory of a server or client.
func (c *Cluster) DataDir(name string) string { return filepath.Join(c.Dir, name) }

// ConfigPath is the file with Admin, for the command line.
func (c *Cluster) ConfigPath() string { return filepath.Join(c.Dir, "config.json") }

// Processes lists the servers, and then the clients.
func (c *Cluster) Processes() []*Process {
	var all []*Process
	for _, server := range c.Servers {
		all = append(all, server.Process)
	}
	return append(all, c.Clients...)
}

// Close ends every daemon, keeper and task, and removes their cgroups and files.
// It reports a daemon that does not shut down cleanly.
func (c *Cluster) Close() error {
	if c.API != nil {
		c.API.Close()
	}
	var errs []error
	for _, process := range slices.Backward(c.Processes()) {
		if !process.Running() {
			continue
		}
		if err := process.Stop(); err != nil {
			errs = append(errs, fmt.Errorf("%w%s", err, Logs([]*Process{process})))
		}
	}
	return errors.Join(append(errs, endKeepers(c.Dir), os.RemoveAll(c.Dir))...)
}
