package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/local"
	"github.com/muster/muster/server"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
)

func init() { register(groupDaemons, newServerCommand) }

type serverFlags struct {
	config   server.Config
	founding server.Founding
	init     bool
	join     string
}

func newServerCommand() *cobra.Command {
	f := &serverFlags{founding: server.Founding{NodeLease: structs.DefaultNodeLease}}
	cmd := &cobra.Command{
		Use:   "server",
		Short: "Run one of a cluster's servers",
		Long: `Run one of a cluster's servers. A cluster has one, three or five.

A restart with the same command line works: --init and --join do nothing once
the data directory belongs to a cluster.`,
		Example: `  muster server --init --listen 10.0.0.1:7400             the first
  muster token join server > join.token
  muster server --join join.token --listen 10.0.0.2:7400  each of the others`,
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.check(cmd); err != nil {
				return usageError(cmd, err)
			}
			return runDaemon(cmd, f.run)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.config.Name, "name", "", "the server's `name` (default: the machine's)")
	flags.StringVar(&f.config.Listen, "listen", server.DefaultListen, "the `address` for the API, nodes and other servers; gossip takes the next port")
	flags.StringVar(&f.config.Advertise, "advertise", "", "the `address` that others reach it at (default: where it listens)")
	flags.StringVar(&f.config.DataDir, "data-dir", "", "the `dir` for its keys and log (default /var/lib/muster for root, else ~/.local/state/muster/server)")
	flags.BoolVar(&f.init, "init", false, "make a new cluster, with you as its admin")
	flags.StringVar(&f.join, "join", "", "join a cluster with the token in this `file`")
	flags.Var(flagOf(&f.founding.NodeLease, "duration"), "node-lease", "with --init: how long a node runs batch tasks without hearing from a leader")
	flags.BoolVar(&f.founding.AllowSimulated, "allow-simulated", false, "with --init: accept simulated nodes")
	flags.StringVar(&f.founding.Storage, "storage", "", "with --init: a `dir` that all nodes share, for each job's MUSTER_OUTPUT")
	addConfigFlag(cmd)
	return cmd
}

func (f *serverFlags) check(cmd *cobra.Command) error {
	if f.init && f.join != "" {
		return errors.New("--init makes a new cluster and --join joins one: give only one of them")
	}
	for _, name := range []string{"node-lease", "allow-simulated", "storage"} {
		if !f.init && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s is a setting of the whole cluster, and goes with --init", name)
		}
	}
	return nil
}

func (f *serverFlags) run(ctx context.Context, logger *slog.Logger) (err error) {
	defer raiseHeapFloor()()
	config := f.config
	config.Logger = logger
	if config.DataDir, err = dataDirOr(config.DataDir, "server"); err != nil {
		return err
	}
	if f.init {
		f.founding.Admin = local.Caller()
		config.Init = &f.founding
	}
	var s *server.Server
	advice := "make one with --init, or join one with --join FILE (" + config.DataDir + ")"
	err = withJoinToken(f.join, structs.JoinServerToken, advice, func(token *identity.Token) (err error) {
		config.Join = token
		s, err = server.Start(ctx, config)
		return err
	})
	if err != nil {
		return err
	}
	if admin, err := s.Admin(); f.init && err == nil {
		logInAdmin(admin, server.AdminPath(config.DataDir), logger)
	}
	return errors.Join(s.Wait(ctx), s.Close())
}
