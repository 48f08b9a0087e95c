package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs/view"
)

func init() {
	register(groupJobs, newWhyCommand)
	register(groupJobs, newPlanCommand)
}

func newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why JOB",
		Short: "Say what holds a job back, when it should start, and what would start now",
		Args:  arguments("JOB"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			job, err := client.Job(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			why, err := client.Why(cmd.Context(), sdk.Ref(job.ID))
			if err != nil {
				return err
			}
			return printResult(cmd, why, func(w io.Writer) {
				if why.Cause == "" {
					fmt.Fprintf(w, "Nothing holds job %d back. Its state is %v.\n", job.ID, job.State)
				}
				printWhy(w, &why)
			})
		}),
	}
	addJSONFlag(cmd)
	return cmd
}

func printWhy(w io.Writer, why *view.Why) {
	if why.Cause == "" {
		return
	}
	var fields render.Fields
	fields.Add("Cause", why.Cause)
	fields.Add("Waiting", why.Waiting)
	fields.Add("In the way", describeJobs(why.InTheWay))
	fields.Add("Start", describeStart(why))
	if largest := why.Largest; largest != nil && largest.Count == 1 {
		fields.Add("Would start now", describeAmounts(largest.Amounts))
	} else if largest != nil {
		fields.Add("Would start now", fmt.Sprintf("%d of task %s, each with %s", largest.Count, largest.Task, describeAmounts(largest.Amounts)))
	}
	fields.Print(w)
}

func describeStart(why *view.Why) string {
	if why.Start.IsZero() {
		return "unknown: " + why.StartNote
	}
	return render.Moment(why.Start) + ", " + why.StartNote
}

func describeJobs(list view.JobList) string {
	var parts []string
	for _, job := range list.Jobs {
		parts = append(parts, fmt.Sprintf("job %d (%s, %s, %v)", job.ID, job.Name, job.User, job.State))
	}
	if list.More > 0 {
		parts = append(parts, fmt.Sprintf("%d more", list.More))
	}
	if list.Hidden > 0 {
		parts = append(parts, render.Count(list.Hidden, "job")+" of other users")
	}
	return strings.Join(parts, ", ")
}

func newPlanCommand() *cobra.Command {
	var job jobFlags
	cmd := &cobra.Command{
		Use:     "plan [flags] {FILE | -- COMMAND [ARG...]}",
		Short:   "Show where a job would run, whom it would preempt, or how long it would wait",
		Long:    "Show what would become of a job, without submitting it. The flags are those of `muster run`.",
		Example: "  muster plan train.hcl\n  muster plan --gpus 8 --time-limit 4h -- python train.py",
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			spec, err := job.spec(cmd, args)
			if err != nil {
				return err
			}
			if err := job.resolveAfter(cmd.Context(), client, spec); err != nil {
				return err
			}
			spec.Upload = nil // it has no bearing on where the job runs
			plan, err := client.Plan(cmd.Context(), spec)
			if err != nil {
				return err
			}
			printNotices(newConsole(cmd), view.Submitted{Notices: plan.Notices})
			return printResult(cmd, plan, func(w io.Writer) { printPlan(w, &plan) })
		}),
	}
	cmd.Flags().SortFlags = false
	job.addTo(cmd)
	addJSONFlag(cmd)
	return cmd
}

func printPlan(w io.Writer, plan *view.Plan) {
	if plan.Starting > 0 {
		fmt.Fprintf(w, "%s would start now.\n", render.Count(plan.Starting, "instance"))
	}
	for _, place := range plan.Places {
		fmt.Fprintln(w, render.Line(fmt.Sprintf("  %s on %s: %s", attemptName(&place), place.Node, describePlace(&place))))
	}
	if more := plan.Starting - len(plan.Places); more > 0 {
		fmt.Fprintf(w, "  and %d more\n", more)
	}
	if victims := describeJobs(plan.Preempts); victims != "" {
		fmt.Fprintf(w, "It would preempt %s.\n", render.Line(victims))
	}
	switch {
	case plan.Cause != "" && plan.Starting > 0:
		fmt.Fprintln(w, "The rest would wait.")
	case plan.Cause != "":
		fmt.Fprintln(w, "It would wait.")
	case plan.Starting == 0:
		fmt.Fprintf(w, "It would not start now: %s.\n", plan.StartNote)
	}
	printWhy(w, &plan.Why)
}
