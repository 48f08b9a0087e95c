package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
)

func init() { register(groupJobs, newStopCommand) }

func newStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop JOB...",
		Short: "Cancel jobs",
		Long:  "Cancel jobs. Each running task gets its signal, and is killed when its grace is over.",
		Args: func(cmd *cobra.Command, args []string) error {
			return arguments("JOB")(cmd, args[:min(len(args), 1)])
		},
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			var failures []error
			for _, name := range args {
				switch job, err := client.Stop(cmd.Context(), name); {
				case errors.Is(err, sdk.ErrUnreachable):
					return err
				case err != nil:
					failures = append(failures, err)
				case job.State == structs.JobCancelled:
					notify(cmd, "job %d is cancelled", job.ID)
				case job.State.Final():
					notify(cmd, "job %d had already %v", job.ID, job.State)
				default:
					notify(cmd, "job %d is stopping: `muster wait %[1]d` returns once its processes are gone", job.ID)
				}
			}
			return errors.Join(failures...)
		}),
	}
}
