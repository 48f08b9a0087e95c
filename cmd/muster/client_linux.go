package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/client/host"
	"github.com/muster/muster/cmd/muster/local"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
)

func init() { register(groupDaemons, newClientCommand) }

type clientFlags struct {
	host           host.Config
	ports          structs.Ranges
	labels         []string
	join, simulate string
}

func newClientCommand() *cobra.Command {
	f := &clientFlags{}
	cmd := &cobra.Command{
		Use:   "client",
		Short: "Make this machine a node of a cluster",
		Long: `Make this machine a node of a cluster. Tasks run on while the client restarts.

A restart with the same command line works: --join does nothing once the data
directory belongs to a cluster.`,
		Example: `  muster token join client > client.token
  muster client --join client.token --label rack=r1`,
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.check(cmd); err != nil {
				return usageError(cmd, err)
			}
			return runDaemon(cmd, f.run)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.host.Name, "name", "", "the node's `name` (default: the machine's); with --simulate, the client's own in its log")
	flags.StringVar(&f.host.DataDir, "data-dir", "", "the `dir` for its identity, tasks and logs (default /var/lib/muster-client for root, else ~/.local/state/muster/client)")
	flags.StringVar(&f.join, "join", "", "join a cluster with the token in this `file`")
	flags.StringVar(&f.host.Advertise, "advertise", "", "the `IP` that other nodes' tasks reach this one on")
	flags.Var(flagOf(&f.host.Offer.CPUs, "list"), "cpus", "the CPUs to offer, such as 0-7 (default: all)")
	flags.Var(flagOf(&f.host.Offer.Memory, "size"), "memory", "the memory to offer (default: all, less a reserve)")
	flags.StringVar(&f.host.Offer.GPUs, "gpus", "", "the `list` of GPUs to offer, by number or id, or none (default: all)")
	flags.Var(flagOf(&f.ports, "range"), "ports", "the ports to offer (default 20000-29999)")
	flags.StringArrayVar(&f.labels, "label", nil, "a `key=value` that jobs can require; repeat it for more")
	flags.BoolVar(&f.host.OpenCLCPU, "opencl-cpu", false, "count OpenCL's CPU devices as GPUs")
	flags.StringVar(&f.simulate, "simulate", "", "be the simulated nodes in this CSV `file`, in place of this machine")
	addConfigFlag(cmd)
	return cmd
}

// check refuses what is wrong, and completes f.host.
func (f *clientFlags) check(cmd *cobra.Command) error {
	for _, name := range []string{"advertise", "cpus", "memory", "gpus", "ports", "label", "opencl-cpu"} {
		if f.simulate != "" && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s does not go with --simulate: a simulated node offers what its row says", name)
		}
	}
	if err := structs.CheckName(f.host.Name); err != nil && f.host.Name != "" {
		return fmt.Errorf("--name: %w", err)
	}
	if ip, err := netip.ParseAddr(f.host.Advertise); f.host.Advertise != "" && (err != nil || ip.IsUnspecified()) {
		return fmt.Errorf("--advertise %s is not an IP address such as 10.0.0.7", f.host.Advertise)
	}
	if cmd.Flags().Changed("ports") {
		if len(f.ports) != 1 || f.ports[0].First < 1 || f.ports[0].Last > structs.MaxPort {
			return fmt.Errorf("--ports %v is not one range of ports, such as 20000-29999", f.ports)
		}
		f.host.Ports = f.ports[0]
	}
	var err error
	f.host.Labels, err = parseLabels(f.labels)
	return err
}

func parseLabels(texts []string) (labels map[string]string, err error) {
	for _, text := range texts {
		key, value, found := strings.Cut(text, "=")
		if !found || structs.CheckName(key) != nil {
			return nil, fmt.Errorf("--label %q is not a name and a value, such as rack=r1", text)
		}
		if _, twice := labels[key]; twice {
			return nil, fmt.Errorf("--label %s is given twice", key)
		}
		if labels == nil {
			labels = map[string]string{}
		}
		labels[key] = value
	}
	return labels, nil
}

func (f *clientFlags) run(ctx context.Context, logger *slog.Logger) (err error) {
	config := f.host
	config.Logger = logger
	if config.DataDir, err = dataDirOr(config.DataDir, "client"); err != nil {
		return err
	}
	if f.simulate != "" {
		defer raiseHeapFloor()()
		if config.Name != "" {
			logger = logger.With("client", config.Name)
		}
	}
	var self *identity.Client
	advice := "give --join FILE, with a token from `muster token join client` (" + config.DataDir + ")"
	err = withJoinToken(f.join, structs.JoinClientToken, advice, func(token *identity.Token) (err error) {
		self, err = identity.OpenClient(ctx, config.DataDir, token)
		return err
	})
	if err != nil {
		return err
	}
	nodes, err := local.OpenNodes(ctx, config, f.simulate)
	if err != nil {
		return err
	}
	err = client.Run(ctx, client.Config{Identity: self, Machines: nodes.Machines, Logger: logger, Joined: func() {
		logger.Info("the client is ready", "nodes", len(nodes.Machines), "version", structs.Version)
	}})
	return errors.Join(err, nodes.Close())
}
