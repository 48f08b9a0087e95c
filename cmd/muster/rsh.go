package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
)

func init() { register(groupJobs, newRshCommand) }

// newRshCommand is exec as mpirun calls it, in place of ssh.
func newRshCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "rsh HOST COMMAND...",
		Short:              "Run a shell command in another member of this mpi job (mpirun does this itself)",
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(2),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			job, err := client.Job(cmd.Context(), os.Getenv("MUSTER_JOB_ID"))
			if err != nil {
				return fmt.Errorf("finding the job that this runs in: %w", err)
			}
			var task, index int
			if _, err := fmt.Sscanf(args[0], structs.MPIHostFormat, &task, &index); err != nil || task < 0 || task >= len(job.Spec.Tasks) {
				return fmt.Errorf("%q is not a host of job %d: leave the choice of hosts to mpirun, which has their list", args[0], job.ID)
			}
			in := sdk.Instance{Task: job.Spec.Tasks[task].Name, Index: index}
			return attach(cmd.Context(), cmd, client, sdk.Ref(job.ID), in, []string{"/bin/sh", "-c", strings.Join(args[1:], " ")})
		}),
	}
}
