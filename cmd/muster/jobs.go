package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func init() { register(groupJobs, newJobsCommand) }

// defaultJobsShown is about a screen.
const defaultJobsShown = 50

func newJobsCommand() *cobra.Command {
	var filter sdk.JobFilter
	var states []string
	var limit uint32
	cmd := &cobra.Command{
		Use:   "jobs",
		Short: "List jobs, newest first",
		Args:  arguments(),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, _ []string) error {
			filter.States = make([]structs.JobState, len(states))
			for i, state := range states {
				if err := filter.States[i].UnmarshalText([]byte(state)); err != nil {
					return fmt.Errorf("--state: %w", err)
				}
			}
			if wantsJSON(cmd) && !cmd.Flags().Changed("limit") {
				limit = 0
			}
			return listJobs(cmd, client, filter, int(limit))
		}),
	}
	cmd.Flags().StringSliceVar(&states, "state", nil, "only jobs in these `states`: pending, running, succeeded, failed, cancelled")
	cmd.Flags().StringVar(&filter.User, "user", "", "only this `user`'s jobs")
	cmd.Flags().StringVar(&filter.Name, "name", "", "only jobs of this `name`")
	cmd.Flags().Uint32Var(&limit, "limit", defaultJobsShown, "show the newest `N`, or with 0 all; --json shows all unless this is given")
	addJSONFlag(cmd)
	return cmd
}

func listJobs(cmd *cobra.Command, client *sdk.Client, filter sdk.JobFilter, limit int) error {
	if limit > 0 && limit <= defaultJobsShown {
		filter.PageSize = limit + 1
	}
	jobs := []view.Job{}
	for job, err := range client.Jobs(cmd.Context(), filter) {
		if err != nil {
			return err
		}
		if limit > 0 && len(jobs) == limit {
			defer notify(cmd, "there are older jobs: --limit 0 shows them all")
			break
		}
		jobs = append(jobs, job)
	}
	return printResult(cmd, jobs, func(w io.Writer) {
		if len(jobs) == 0 {
			notify(cmd, "there are no jobs to show")
			return
		}
		table := render.NewTable("ID", "NAME", "USER", "STATE", "SUBMITTED", "TIME", "INSTANCES")
		for _, job := range jobs {
			instances := ""
			if job.Counts.Total() > 1 {
				instances = describeCounts(job.Counts)
			}
			table.Add(job.ID, job.Name, job.User, describeJobState(&job), render.Ago(job.Submitted), render.Elapsed(job.Started, job.Finished), instances)
		}
		table.Print(w)
	})
}
