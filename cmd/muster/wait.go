package main

import (
	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
)

func init() { register(groupJobs, newWaitCommand) }

func newWaitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait JOB",
		Short: "Wait for a job to end, and exit with its code",
		Args:  arguments("JOB"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			job, err := client.Wait(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if wantsJSON(cmd) {
				if err := render.JSON(cmd.OutOrStdout(), job); err != nil {
					return err
				}
			}
			return conclude(newConsole(cmd), &job)
		}),
	}
	addJSONFlag(cmd)
	return cmd
}
