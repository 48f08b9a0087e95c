package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs/view"
)

func init() { register(groupJobs, newWaitCommand) }

func newWaitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait JOB",
		Short: "Wait for a job to end, and exit with its code",
		Args:  arguments("JOB"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			console := newConsole(cmd)
			job, err := awaitEnd(cmd.Context(), client, console, args[0])
			if err != nil {
				return err
			}
			if wantsJSON(cmd) {
				if err := render.JSON(cmd.OutOrStdout(), job); err != nil {
					return err
				}
			}
			recallFailure(cmd.Context(), client, console, &job)
			return conclude(console, &job)
		}),
	}
	addJSONFlag(cmd)
	return cmd
}

// awaitEnd returns a job once it is final, and shows its progress meanwhile.
func awaitEnd(ctx context.Context, client *sdk.Client, console *render.Console, name string) (job view.Job, err error) {
	progress := startProgress(ctx, client, console)
	defer progress.stop()
	for event, err := range client.WatchProgress(ctx, name) {
		if err != nil {
			return job, err
		}
		event.Job.Spec = cmp.Or(event.Job.Spec, job.Spec)
		job = event.Job
		progress.note(job)
	}
	return job, nil
}
