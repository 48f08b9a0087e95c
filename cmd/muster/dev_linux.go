package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/local"
	"github.com/muster/muster/server"
)

func init() { register(groupDaemons, newDevCommand) }

func newDevCommand() *cobra.Command {
	var config local.Config
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a lasting cluster on this machine",
		Long: `Run a lasting cluster on this machine, with you as its admin. Stopping it
does not end its jobs: a minute later their tasks pause, and keep their memory and
GPUs until it is started again. To end them, use "muster stop" first.`,
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case config.Servers != 1 && config.Servers != 3 && config.Servers != 5:
				return usageError(cmd, errors.New("--servers must be 1, 3 or 5"))
			case config.Simulate != "" && config.OpenCLCPU:
				return usageError(cmd, errors.New("--opencl-cpu does not go with --simulate: a simulated node offers what its row says"))
			}
			return runDaemon(cmd, func(ctx context.Context, logger *slog.Logger) error { return runDev(ctx, config, logger) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Listen, "listen", server.DefaultListen, "the first server's `address`; each server takes two ports")
	flags.StringVar(&config.DataDir, "data-dir", "", "the `dir` for its state and logs (default /var/lib/muster-dev for root, else ~/.local/state/muster/dev)")
	flags.IntVar(&config.Servers, "servers", 1, "how many servers to run: 1, 3 or 5")
	flags.StringVar(&config.Simulate, "simulate", "", "have the simulated nodes in this CSV `file`, in place of this machine")
	flags.BoolVar(&config.OpenCLCPU, "opencl-cpu", false, "count OpenCL's CPU devices as GPUs")
	addConfigFlag(cmd)
	return cmd
}

func runDev(ctx context.Context, config local.Config, logger *slog.Logger) (err error) {
	defer raiseHeapFloor()()
	config.Logger, config.Storage = logger, localStorage(logger)
	if config.DataDir, err = dataDirOr(config.DataDir, "dev"); err != nil {
		return err
	}
	cluster, err := local.Start(ctx, config)
	if err != nil {
		return err
	}
	logInAdmin(cluster.Admin, server.AdminPath(config.DataDir), logger)
	logger.Info("the cluster is ready; try `muster run -- hostname`", "data_dir", config.DataDir)
	return errors.Join(cluster.Wait(ctx), cluster.Close())
}
