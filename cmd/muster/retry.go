package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs/view"
)

func init() { register(groupJobs, newRetryCommand) }

func newRetryCommand() *cobra.Command {
	var after []string
	cmd := &cobra.Command{
		Use:   "retry JOB",
		Short: "Submit a new job of the instances that did not succeed, and print its id",
		Long: `Submit a new job of the instances that failed or were cancelled, and print its id.

They keep their indexes, their grid values and the upload. A gang, or a job with a
leader, is submitted whole.`,
		Args: arguments("JOB"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			ids, err := resolveJobs(cmd.Context(), client, after)
			if err != nil {
				return err
			}
			submitted, err := client.Retry(cmd.Context(), args[0], view.Retry{After: ids})
			if err != nil {
				return err
			}
			console := newConsole(cmd)
			printNotices(console, submitted)
			console.Notify("submitted job %d: `muster logs --follow %[1]d` follows it", submitted.ID)
			_, err = fmt.Fprintln(console.Stdout, submitted.ID)
			return err
		}),
	}
	cmd.Flags().StringSliceVar(&after, "after", nil, "run after these `jobs`, in place of dependencies that did not succeed")
	return cmd
}
