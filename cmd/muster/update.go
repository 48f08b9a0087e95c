package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func init() { register(groupJobs, newUpdateCommand) }

func newUpdateCommand() *cobra.Command {
	var priority int
	var limit structs.Duration
	cmd := &cobra.Command{
		Use:   "update JOB",
		Short: "Change the time limit or the priority of a job that has not ended",
		Args:  arguments("JOB"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			var update view.JobUpdate
			replace(cmd.Flags().Changed("priority"), &update.Priority, &priority)
			replace(cmd.Flags().Changed("time-limit"), &update.TimeLimit, &limit)
			if update == (view.JobUpdate{}) {
				return usageError(cmd, errors.New("give --time-limit, --priority or both"))
			}
			job, err := client.Update(cmd.Context(), args[0], update)
			if err == nil {
				notify(cmd, "job %d has priority %d, and its time limit is %s", job.ID, job.Priority, cmp.Or(render.Stated(job.Spec.TimeLimit), "none"))
			}
			return err
		}),
	}
	cmd.Flags().Var(flagOf(&limit, "duration"), "time-limit", "for each attempt, counted from its start; 0 for none")
	cmd.Flags().IntVar(&priority, "priority", 0, "from 0 to 100; a higher `N` starts first")
	return cmd
}
