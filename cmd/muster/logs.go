package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func init() { register(groupJobs, newLogsCommand) }

// logSelection is which of a job's output the user asked for.
type logSelection struct {
	sdk.Instances
	attempt, tail int
}

func newLogsCommand() *cobra.Command {
	var selection logSelection
	var index int
	var follow bool
	cmd := &cobra.Command{
		Use:   "logs JOB",
		Short: "Print a job's output",
		Long:  "Print the output of the latest attempt of each of a job's instances, stdout to stdout and stderr to stderr.",
		Args:  arguments("JOB"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			for name, value := range map[string]int{"attempt": selection.attempt, "tail": selection.tail} {
				if cmd.Flags().Changed(name) && value < 1 {
					return fmt.Errorf("--%s must be at least 1", name)
				}
			}
			if cmd.Flags().Changed("index") {
				selection.Index = &index
			}
			job, err := client.Job(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			instances, err := selection.count(&job)
			if err != nil {
				return err
			}
			printer := &logPrinter{client: client, console: newConsole(cmd), prefix: instances > 1, json: wantsJSON(cmd)}
			if follow && !job.State.Final() {
				return selection.follow(cmd.Context(), printer, &job, instances == 1)
			}
			return selection.print(cmd.Context(), printer, &job, instances == 1)
		}),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on as more is written, through later attempts, until the job ends")
	cmd.Flags().StringVar(&selection.Task, "task", "", "only the task of this `name`")
	cmd.Flags().IntVar(&index, "index", 0, "only instance `N`, from 0")
	cmd.Flags().IntVar(&selection.attempt, "attempt", 0, "attempt `N`, from 1, in place of the latest")
	cmd.Flags().IntVarP(&selection.tail, "tail", "n", 0, "only the last `N` lines of each instance")
	addJSONFlag(cmd)
	return cmd
}

// count says how many instances are selected, and refuses a selection of none.
func (s *logSelection) count(job *view.Job) (int, error) {
	instances := 0
	var names, indexes []string
	for _, task := range job.Spec.Tasks {
		if names = append(names, task.Name); s.Task != "" && s.Task != task.Name {
			continue
		}
		if indexes = append(indexes, fmt.Sprintf("%s has %s", task.Name, cmp.Or(task.Instances().String(), "none"))); s.Index == nil {
			instances += *task.Count
		} else if task.Instances().Contains(*s.Index) {
			instances++
		}
	}
	switch {
	case indexes == nil:
		return 0, fmt.Errorf("job %d has no task %q: it has %s", job.ID, s.Task, strings.Join(names, ", "))
	case instances == 0:
		return 0, fmt.Errorf("job %d has no such index: task %s", job.ID, strings.Join(indexes, ", and "))
	}
	return instances, nil
}

func (s *logSelection) excludes(alloc view.Allocation) bool {
	return s.attempt != 0 && alloc.Attempt != s.attempt
}

// latestAttempts drops each allocation that a later one of its instance replaced.
func latestAttempts(allocs []view.Allocation) []view.Allocation {
	latest := map[instance]int{}
	for _, alloc := range allocs {
		key := instance{alloc.Task, alloc.Index}
		latest[key] = max(latest[key], alloc.Attempt)
	}
	return slices.DeleteFunc(allocs, func(alloc view.Allocation) bool { return alloc.Attempt < latest[instance{alloc.Task, alloc.Index}] })
}

// print writes what there is now, one instance after another.
func (s *logSelection) print(ctx context.Context, printer *logPrinter, job *view.Job, single bool) error {
	var allocs []view.Allocation
	for alloc, err := range printer.client.AllocationsWhere(ctx, sdk.Ref(job.ID), sdk.AllocationFilter{Instances: s.Instances}) {
		if err != nil {
			return err
		}
		if !s.excludes(alloc) {
			allocs = append(allocs, alloc)
		}
	}
	switch allocs = latestAttempts(allocs); {
	case len(allocs) == 0 && s.attempt != 0:
		return fmt.Errorf("there is no attempt %d: `muster status %d` shows the attempts", s.attempt, job.ID)
	case len(allocs) == 0:
		printer.console.Notify("there is no output: job %d is %s, and this has not started", job.ID, describeJobState(job))
	case single && s.attempt == 0 && allocs[0].Attempt > 1:
		printer.console.Notify("this is attempt %d: --attempt shows an earlier one", allocs[0].Attempt)
	}
	var outcome error
	for _, alloc := range allocs {
		err := printer.print(ctx, &alloc, sdk.LogOptions{Tail: s.tail})
		if errors.Is(err, errOutput) || errors.Is(err, sdk.ErrUnreachable) || ctx.Err() != nil {
			return err
		} else if err != nil {
			printer.console.Notify("%v", err)
			outcome = exitCode(exitMuster)
		}
	}
	return outcome
}

// follow goes on until the job ends, or a single instance can have no more output.
func (s *logSelection) follow(ctx context.Context, printer *logPrinter, job *view.Job, single bool) error {
	follower := newFollower(printer)
	first := true
	_, err := follower.follow(ctx, job.ID, s.Instances, func(event *view.JobEvent) (tail int, last bool) {
		event.Allocations = slices.DeleteFunc(event.Allocations, s.excludes)
		if first {
			event.Allocations, tail, first = latestAttempts(event.Allocations), s.tail, event.More
		}
		return tail, single && slices.ContainsFunc(event.Allocations, func(alloc view.Allocation) bool {
			// A member that has succeeded still restarts with its gang.
			return alloc.State == structs.AllocSucceeded && !job.Spec.Gang || alloc.State.Final() && s.attempt != 0
		})
	})
	if err == nil && follower.incomplete.Load() {
		return exitCode(exitMuster)
	}
	return err
}
