package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs/view"
)

func init() {
	register(groupCluster, func() *cobra.Command {
		return newParentCommand("cluster", "Show or check the whole cluster", newClusterStatusCommand(), newClusterCheckCommand())
	})
}

func newClusterStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the servers, and totals of nodes and jobs",
		Args:  arguments(),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, _ []string) error {
			cluster, err := client.Cluster(cmd.Context())
			if err != nil {
				return err
			}
			return printResult(cmd, cluster, func(w io.Writer) { printCluster(w, &cluster) })
		}),
	}
	addJSONFlag(cmd)
	return cmd
}

func printCluster(w io.Writer, cluster *view.Cluster) {
	nodes := cluster.Nodes
	var fields render.Fields
	fields.Add("Leader", cmp.Or(cluster.Leader, "none: an election is under way, or most of the servers are down"))
	fields.Add("Nodes", cmp.Or(joinCounts([]string{"ready", "draining", "drained", "down"},
		nodes[view.NodeReady], nodes[view.NodeDraining], nodes[view.NodeDrained], nodes[view.NodeDown]), "none"))
	fields.Add("Jobs", fmt.Sprintf("%d running, %d pending", cluster.Jobs.Running, cluster.Jobs.Pending))
	fields.Add("Allocations", fmt.Sprintf("%d live, %d placed in all", cluster.Allocations.Live, cluster.Allocations.PlacedTotal))
	fields.Print(w)

	table := render.NewTable("SERVER", "ADDRESS", "ROLE", "HEALTH", "VERSION")
	for _, server := range cluster.Servers {
		role, health := "non-voter", "unhealthy"
		if server.Name == cluster.Leader {
			role = "leader"
		} else if server.Voter {
			role = "follower"
		}
		if server.Healthy {
			health = "healthy"
		}
		table.Add(server.Name, server.Address, role, health, server.Version)
	}
	fmt.Fprintln(w)
	table.Print(w)
}

func newClusterCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Recount every ledger and compare the servers; exit with 1 on a difference",
		Args:  arguments(),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, _ []string) error {
			check, err := client.Check(cmd.Context())
			if err != nil {
				return err
			}
			if err := printResult(cmd, check, func(w io.Writer) { printCheck(w, &check) }); err != nil || check.OK {
				return err
			}
			return exitCode(exitFailed)
		}),
	}
	addJSONFlag(cmd)
	return cmd
}

func printCheck(w io.Writer, check *view.Check) {
	if check.OK {
		fmt.Fprintf(w, "ok: at Raft index %d, every ledger matches its recount, with the same state on %s\n",
			check.Index, render.Count(len(check.Replicas), "server"))
		return
	}
	fmt.Fprintf(w, "failed: at Raft index %d, the servers' states differ or have problems\n\n", check.Index)
	table := render.NewTable("SERVER", "DIGEST", "PROBLEM")
	for _, replica := range check.Replicas {
		if len(replica.Problems) == 0 {
			table.Add(replica.Server, replica.Digest, "")
		}
		for _, problem := range replica.Problems {
			table.Add(replica.Server, replica.Digest, problem)
		}
	}
	table.Print(w)
}
