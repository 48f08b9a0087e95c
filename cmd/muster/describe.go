package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// instanceName is how an instance is known in logs and tables: "worker.3".
func instanceName(alloc *view.Allocation) string {
	return fmt.Sprintf("%s.%d", alloc.Task, alloc.Index)
}

// attemptName also tells the attempts after the first apart.
func attemptName(alloc *view.Allocation) string {
	if alloc.Attempt > 1 {
		return fmt.Sprintf("%s (attempt %d)", instanceName(alloc), alloc.Attempt)
	}
	return instanceName(alloc)
}

// trialName also has the values of its grid.
func trialName(alloc *view.Allocation) string {
	if len(alloc.Grid) > 0 {
		return fmt.Sprintf("%s {%s}", attemptName(alloc), describePairs(alloc.Grid))
	}
	return attemptName(alloc)
}

// maxGPUsNamed keeps an allocation's place to one line.
const maxGPUsNamed = 2

// describePlace says what an allocation was given on its node.
func describePlace(alloc *view.Allocation) string {
	cpus := "CPU " + alloc.CPUs.String()
	if alloc.CPUShare != 0 {
		cpus = fmt.Sprintf("%v shared CPUs", alloc.CPUShare)
	} else if alloc.CPUs.Len() > 1 {
		cpus = "CPUs " + alloc.CPUs.String()
	}
	parts := []string{cpus, render.Size(alloc.MemoryBytes)}
	if len(alloc.NUMA) > 0 {
		parts = append(parts, "NUMA "+render.List(alloc.NUMA))
	}
	if len(alloc.GPUs) > maxGPUsNamed {
		parts = append(parts, render.Count(len(alloc.GPUs), "GPU"))
	} else if len(alloc.GPUs) > 0 {
		parts = append(parts, describeGPUs(alloc.GPUs))
	}
	if len(alloc.Ports) > 0 {
		parts = append(parts, "ports "+describePairs(alloc.Ports))
	}
	if alloc.OnNotice {
		parts = append(parts, "on notice: this place is reserved for another job, which may preempt it")
	}
	return strings.Join(parts, ", ")
}

func describeGPUs(gpus []structs.GPUShare) string {
	var parts []string
	for _, gpu := range gpus {
		part := shortGPUID(gpu.ID)
		if !gpu.Share.Whole() {
			part = fmt.Sprintf("%v of %s", gpu.Share, part)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ",")
}

// shortGPUID keeps the first group of a UUID, which is enough to tell a node's
// GPUs apart. Other ids stay whole.
func shortGPUID(id structs.GPUID) string {
	if groups := strings.Split(string(id), "-"); len(groups) == 6 && len(groups[1]) == 8 && len(groups[5]) == 12 {
		return groups[0] + "-" + groups[1]
	}
	return string(id)
}

func describePairs[V any](pairs map[string]V) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		parts = append(parts, fmt.Sprintf("%s=%v", name, pairs[name]))
	}
	return strings.Join(parts, " ")
}

// describeReason is the cause of an end in a word or two, or nothing where the
// state says it all.
func describeReason(reason structs.Reason, code *int) string {
	switch {
	case reason == structs.ReasonCancelled, reason == structs.ReasonExit && (code == nil || *code == 0):
		return ""
	case reason == structs.ReasonExit:
		return fmt.Sprintf("exit code %d", *code)
	default:
		return reason.String()
	}
}

// describeState is a state with its reason: "failed (exit code 3)".
func describeState(state fmt.Stringer, reason structs.Reason, code *int) string {
	if cause := describeReason(reason, code); cause != "" && cause != state.String() {
		return fmt.Sprintf("%v (%s)", state, cause)
	}
	return state.String()
}

func describeJobState(job *view.Job) string {
	if job.Stopping {
		return "stopping"
	}
	return describeState(job.State, job.Reason, job.ExitCode)
}

// describeEnd finishes a sentence about a job or an allocation that is over.
func describeEnd(state, elapsed, message string) string {
	if elapsed != "" {
		state += " after " + elapsed
	}
	if message != "" {
		state += ": " + message
	}
	return state
}

// describeFailure is a sentence about an attempt that went wrong, or is about to.
func describeFailure(alloc *view.Allocation) string {
	state := describeState(alloc.State, alloc.Reason, alloc.ExitCode)
	if !alloc.State.Final() {
		state = "is " + state
	} else if alloc.State.Interrupted() {
		state = "was " + state
	}
	return fmt.Sprintf("%s on %s %s", trialName(alloc), alloc.Node, describeEnd(state, render.Elapsed(alloc.Started, alloc.Finished), alloc.Message))
}

// describeSetback also says if the attempt's instance runs again for no retry.
func describeSetback(alloc *view.Allocation) string {
	if alloc.Requeued {
		return describeFailure(alloc) + "; requeued, no retry spent"
	}
	return describeFailure(alloc)
}

// describeCounts lists the states that some of a job's instances are in.
func describeCounts(counts view.Counts) string {
	return joinCounts([]string{"running", "pending", "succeeded", "failed", "cancelled"},
		counts.Running, counts.Pending, counts.Succeeded, counts.Failed, counts.Cancelled)
}

func joinCounts(labels []string, counts ...int) string {
	var parts []string
	for i, count := range counts {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, labels[i]))
		}
	}
	return strings.Join(parts, ", ")
}

func describeRestarts(job *view.Job) string {
	if job.RetriesSpent == 0 {
		return render.Count(job.Restarts, "restart") + ", no retry spent"
	}
	return fmt.Sprintf("%s, %d of them on a retry", render.Count(job.Restarts, "restart"), min(job.RetriesSpent, job.Restarts))
}
