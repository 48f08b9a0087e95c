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

// Without --all, the status of a large job shows its most telling few allocations.
const maxAllocationsShown = 20

// byInterest groups the states of allocations, the most telling first.
var byInterest = [][]structs.AllocState{
	{structs.AllocFailed, structs.AllocPreempted, structs.AllocLost},
	{structs.AllocStarting, structs.AllocRunning, structs.AllocStopping},
	{structs.AllocSucceeded, structs.AllocCancelled},
}

type jobStatus struct {
	view.Job
	Allocations []view.Allocation `json:"allocations"`

	lastLines []string // of the first failure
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
			if status.FirstFailure != nil && !wantsJSON(cmd) {
				status.lastLines = lastLines(cmd.Context(), client, status.FirstFailure)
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
	status := &jobStatus{Job: job, Allocations: []view.Allocation{}}
	// One list is of one moment, so it is taken wherever it is short.
	filters := []sdk.AllocationFilter{{}}
	whole := all || job.Counts.Total() <= maxAllocationsShown
	if !whole {
		filters = nil
		for _, states := range byInterest {
			filters = append(filters, sdk.AllocationFilter{States: states, PageSize: maxAllocationsShown + 1})
		}
	}
	for _, filter := range filters {
		for alloc, err := range client.AllocationsWhere(ctx, sdk.Ref(job.ID), filter) {
			if err != nil {
				return nil, err
			}
			// It may have moved on to a later group while the earlier was read.
			if !whole {
				status.Allocations = slices.DeleteFunc(status.Allocations, func(seen view.Allocation) bool { return sameAttempt(&seen, &alloc) })
			}
			if status.Allocations = append(status.Allocations, alloc); !whole && len(status.Allocations) > maxAllocationsShown {
				return status, nil
			}
		}
	}
	return status, nil
}

func sameAttempt(a, b *view.Allocation) bool {
	return a.Task == b.Task && a.Index == b.Index && a.Attempt == b.Attempt
}

func wentWrong(alloc *view.Allocation) bool {
	return alloc.State == structs.AllocFailed || alloc.State.Interrupted()
}

// mostTelling puts the job's own cause first, and then other failures, the earliest at
// the top, and then what is live. In a gang an interruption comes before the failures
// that were its echo, and peers that were merely stopped come last.
func (s *jobStatus) mostTelling(a, b view.Allocation) int {
	rank := func(alloc *view.Allocation) int {
		return slices.Index([]bool{
			s.FirstFailure != nil && sameAttempt(alloc, s.FirstFailure), s.Spec.Gang && alloc.State.Interrupted(),
			wentWrong(alloc), !alloc.State.Final(), !stoppedAsPeer(*alloc), true,
		}, true)
	}
	if rank(&a) == rank(&b) && wentWrong(&a) {
		return a.Finished.Compare(b.Finished)
	}
	return cmp.Compare(rank(&a), rank(&b))
}

func stoppedAsPeer(alloc view.Allocation) bool {
	return alloc.State == structs.AllocCancelled && alloc.Reason == structs.ReasonPeerFailed
}

// addFailure names the attempt that explains the job's state, or else one that the job
// has got over.
func (s *jobStatus) addFailure(fields *render.Fields) {
	failure := s.FirstFailure
	switch {
	case failure != nil:
		fields.Add("First failure", describeFailure(failure))
	case len(s.Allocations) > 0 && wentWrong(&s.Allocations[0]):
		failure = &s.Allocations[0]
		fields.Add("Setback", describeSetback(failure))
	default:
		return
	}
	label := "Its last lines"
	for _, line := range s.lastLines {
		fields.Add(label, "| "+line)
		label = ""
	}
	fields.Add("Its output", fmt.Sprintf("muster logs %d --task %s --index %d --attempt %d", s.ID, failure.Task, failure.Index, failure.Attempt))
}

func (s *jobStatus) print(w io.Writer, all bool) {
	slices.SortStableFunc(s.Allocations, s.mostTelling)

	var fields render.Fields
	fields.Add("Job", fmt.Sprintf("%d (%s)", s.ID, s.Name))
	fields.Add("State", describeJobState(&s.Job))
	s.addFailure(&fields)
	if s.FirstFailure == nil || s.Message != s.FirstFailure.Message {
		fields.Add("Message", s.Message)
	}
	fields.Add("Waiting", s.Waiting)
	if s.Counts.Total() > 1 {
		fields.Add("Instances", describeCounts(s.Counts))
	}
	if s.Restarts > 0 {
		fields.Add("Gang", describeRestarts(&s.Job))
	}
	fields.Add("Framework", s.Spec.Framework)
	fields.Add("After", render.List(s.Spec.After))
	if upload := s.Spec.Upload; upload != nil {
		fields.Add("Commit", upload.Commit)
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
	fields.Add("Upload", describeUpload(s.Spec.Upload))
	fields.Print(w)
	fmt.Fprintln(w)
	printTasks(w, s.Spec)

	shown := s.Allocations
	if !all {
		shown = slices.DeleteFunc(slices.Clone(shown[:min(len(shown), maxAllocationsShown)]), stoppedAsPeer)
	}
	printAllocations(w, shown, false)
	if hidden := len(s.Allocations) - len(shown); hidden > 0 {
		rest := "more"
		if len(s.Allocations) <= maxAllocationsShown {
			rest = fmt.Sprintf("%d that the gang's failure stopped", hidden)
		}
		fmt.Fprintf(w, "… and %s: `muster status --all %d` shows every allocation\n", rest, s.ID)
	}
}

// printAllocations shows, after an empty line, what allocations were given and
// then what they were measured to use.
func printAllocations(w io.Writer, allocs []view.Allocation, ofManyJobs bool) {
	if len(allocs) == 0 {
		return
	}
	table := render.NewTable("JOB", "INSTANCE", "GRID", "STATE", "TIME", "NODE", "CPUS", "NUMA", "GPUS", "PORTS",
		"CPU USE", "PEAK MEMORY", "GPU USE", "PEAK GPU MEMORY", "GPU ENERGY")
	for _, alloc := range allocs {
		job, cpus := "", alloc.CPUs.String()
		if ofManyJobs {
			job = sdk.Ref(alloc.Job)
		}
		if alloc.CPUShare != 0 {
			cpus = fmt.Sprintf("%v of %s", alloc.CPUShare, cmp.Or(cpus, "the pool"))
		}
		state := describeState(alloc.State, alloc.Reason, alloc.ExitCode)
		if alloc.OnNotice && !alloc.State.Final() {
			state += ", on notice"
		}
		given := []any{
			job, attemptName(&alloc), describePairs(alloc.Grid), state, render.Elapsed(alloc.Started, alloc.Finished),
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
