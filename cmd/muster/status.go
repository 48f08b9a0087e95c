package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func init() { register(groupJobs, newStatusCommand) }

// Without --all, the status of a huge job shows the most telling few of its
// first allocations.
const (
	maxAllocationsShown = 20
	maxAllocationsRead  = 5000
)

type jobStatus struct {
	view.Job
	Allocations []view.Allocation `json:"allocations"`
}

func newStatusCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "status JOB",
		Short: "Show a job: where it runs, what it uses, why it waits or how it ended",
		Args:  arguments("JOB"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			all = all || wantsJSON(cmd)
			status, err := fetchStatus(cmd.Context(), client, args[0], all)
			if err != nil {
				return err
			}
			return printResult(cmd, status, func(w io.Writer) { status.print(w, all) })
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "show every allocation of a large job")
	addJSONFlag(cmd)
	return cmd
}

func fetchStatus(ctx context.Context, client *sdk.Client, name string, all bool) (*jobStatus, error) {
	job, err := client.Job(ctx, name)
	if err != nil {
		return nil, err
	}
	status := &jobStatus{job, []view.Allocation{}}
	failureToFind := job.Counts.Failed > 0
	for alloc, err := range client.Allocations(ctx, sdk.Ref(job.ID)) {
		if err != nil {
			return nil, err
		}
		failureToFind = failureToFind && !wentWrong(&alloc)
		if all || len(status.Allocations) < maxAllocationsRead || wentWrong(&alloc) {
			status.Allocations = append(status.Allocations, alloc)
		}
		if !all && len(status.Allocations) >= maxAllocationsRead && !failureToFind {
			break
		}
	}
	return status, nil
}

func wentWrong(alloc *view.Allocation) bool {
	return alloc.State == structs.AllocFailed || alloc.State.Interrupted()
}

// mostTelling puts failures first, the earliest at the top since it often caused
// the others, and then what is live.
func mostTelling(a, b view.Allocation) int {
	rank := func(alloc *view.Allocation) int {
		switch {
		case wentWrong(alloc):
			return 0
		case !alloc.State.Final():
			return 1
		default:
			return 2
		}
	}
	if wentWrong(&a) && wentWrong(&b) {
		return a.Finished.Compare(b.Finished)
	}
	return cmp.Compare(rank(&a), rank(&b))
}

func (s *jobStatus) print(w io.Writer, all bool) {
	slices.SortStableFunc(s.Allocations, mostTelling)

	var fields render.Fields
	fields.Add("Job", fmt.Sprintf("%d (%s)", s.ID, s.Name))
	fields.Add("State", describeJobState(&s.Job))
	fields.Add("Message", s.Message)
	fields.Add("Waiting", s.Waiting)
	if s.Counts.Total() > 1 {
		fields.Add("Instances", describeCounts(s.Counts))
	}
	if len(s.Allocations) > 1 && wentWrong(&s.Allocations[0]) {
		first := &s.Allocations[0]
		fields.Add("First failure", fmt.Sprintf("%s on %s %s", attemptName(first), first.Node, describeAllocEnd(first)))
		fields.Add("Its output", fmt.Sprintf("muster logs %d --task %s --index %d --attempt %d", s.ID, first.Task, first.Index, first.Attempt))
	}
	fields.Add("User", s.User)
	fields.Add("Queue", fmt.Sprintf("%s, priority %d", s.Queue, s.Priority))
	fields.Add("Submitted", render.Moment(s.Submitted))
	if !s.Started.IsZero() {
		fields.Add("Waited", render.Span(s.Started.Sub(s.Submitted)))
		fields.Add("Ran for", render.Elapsed(s.Started, s.Finished))
	}
	fields.Add("Time limit", render.Stated(s.Spec.TimeLimit))
	fields.Add("Output", s.Output)
	fields.Print(w)
	fmt.Fprintln(w)
	printTasks(w, s.Spec)

	shown := s.Allocations
	if !all {
		shown = shown[:min(len(shown), maxAllocationsShown)]
	}
	printAllocations(w, shown, false)
	if len(shown) < len(s.Allocations) {
		fmt.Fprintf(w, "… and more: `muster status --all %d` shows every allocation\n", s.ID)
	}
}

// printAllocations shows, after an empty line, what allocations were given and
// then what they were measured to use.
func printAllocations(w io.Writer, allocs []view.Allocation, ofManyJobs bool) {
	if len(allocs) == 0 {
		return
	}
	table := render.NewTable("JOB", "INSTANCE", "STATE", "TIME", "NODE", "CPUS", "NUMA", "GPUS", "PORTS",
		"CPU USE", "PEAK MEMORY", "GPU USE", "PEAK GPU MEMORY", "GPU ENERGY")
	for _, alloc := range allocs {
		job, cpus := "", alloc.CPUs.String()
		if ofManyJobs {
			job = sdk.Ref(alloc.Job)
		}
		if alloc.CPUShare != 0 {
			cpus = fmt.Sprintf("%v of %s", alloc.CPUShare, cmp.Or(cpus, "the pool"))
		}
		given := []any{
			job, attemptName(&alloc), describeState(alloc.State, alloc.Reason, alloc.ExitCode), render.Elapsed(alloc.Started, alloc.Finished),
			alloc.Node, cpus, render.List(alloc.NUMA), describeGPUs(alloc.GPUs), describePairs(alloc.Ports),
		}
		table.Add(append(given, usageCells(&alloc)...)...)
	}
	fmt.Fprintln(w)
	table.Print(w)
}

// usageCells gives CPU and GPU use as a part of what the allocation holds, which
// is what shows a request to be too large.
func usageCells(alloc *view.Allocation) []any {
	usage := cmp.Or(alloc.Usage, &view.Usage{})
	var cpu, gpu, energy string
	held := float64(cmp.Or(alloc.CPUShare, structs.MilliCPU(alloc.CPUs.Len())*structs.WholeCPU)) / float64(structs.WholeCPU)
	if ran := cmp.Or(alloc.Finished, time.Now()).Sub(alloc.Started); usage.CPUSeconds > 0 && ran >= time.Second {
		cpu = fmt.Sprintf("%.0f%%", 100*usage.CPUSeconds/ran.Seconds()/held)
	}
	if usage.GPUUtilization > 0 || usage.GPUMemoryPeakBytes > 0 {
		gpu = fmt.Sprintf("%.0f%%", 100*usage.GPUUtilization)
	}
	if usage.GPUJoules > 0 {
		energy = fmt.Sprintf("%.2fWh", usage.GPUJoules/time.Hour.Seconds())
	}
	return []any{cpu, render.Size(usage.MemoryPeakBytes), gpu, render.Size(usage.GPUMemoryPeakBytes), energy}
}
