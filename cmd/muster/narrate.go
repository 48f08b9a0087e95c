package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// maxNarrated is how many instances get a line of their own. A larger job gets
// totals, and a line for this many failures.
const maxNarrated = 16

// maxNodesNamed is how many of a gang's nodes its first line names.
const maxNodesNamed = 4

// narrator tells the user what becomes of a job, around its output.
type narrator struct {
	console  *render.Console
	spec     *structs.JobSpec
	progress *progress
	large    bool
	failures atomic.Int64

	attempts map[instance]int  // the latest of each member of the gang
	arrivals []view.Allocation // members that have yet to be announced
}

// narrate prints a job's output and progress until it ends, and then concludes.
func narrate(ctx context.Context, client *sdk.Client, console *render.Console, id structs.JobID, spec *structs.JobSpec) error {
	instances := 0
	for _, task := range spec.Tasks {
		instances += *task.Count
	}
	n := &narrator{console: console, spec: spec, progress: startProgress(ctx, client, console), large: instances > maxNarrated, attempts: map[instance]int{}}
	follower := newFollower(&logPrinter{client: client, console: console, prefix: instances > 1})
	follower.began, follower.ended = n.began, n.ended
	job, err := follower.follow(ctx, id, sdk.Instances{}, n.note)
	n.progress.stop()
	if err != nil {
		return err
	}
	if instances > 1 { // or else its last lines are the last that were printed
		recallFailure(ctx, client, console, &job)
	}
	return conclude(console, &job)
}

func (n *narrator) isMember(alloc *view.Allocation) bool {
	return n.spec.IsMember(n.spec.TaskPosition(alloc.Task))
}

func (n *narrator) note(event *view.JobEvent) (tail int, last bool) {
	for _, alloc := range event.Allocations {
		if key := (instance{alloc.Task, alloc.Index}); n.isMember(&alloc) && alloc.Attempt > n.attempts[key] {
			n.attempts[key], n.arrivals = alloc.Attempt, append(n.arrivals, alloc)
		}
	}
	if !event.More {
		n.announce()
		n.progress.note(event.Job)
	}
	return 0, false
}

// announce says where the members that have just been placed are. Those that were
// placed together were created at the same moment.
func (n *narrator) announce() {
	slices.SortStableFunc(n.arrivals, func(a, b view.Allocation) int { return a.Created.Compare(b.Created) })
	for len(n.arrivals) > 0 {
		size := slices.IndexFunc(n.arrivals, func(alloc view.Allocation) bool { return !alloc.Created.Equal(n.arrivals[0].Created) })
		if size < 0 {
			size = len(n.arrivals)
		}
		n.console.Notify("%s", describeArrival(n.spec, n.arrivals[:size]))
		for _, alloc := range n.arrivals[:size] {
			n.sayPlace(&alloc)
		}
		n.arrivals = n.arrivals[size:]
	}
}

func describeArrival(spec *structs.JobSpec, members []view.Allocation) string {
	var nodes []string
	gpus := 0
	for _, alloc := range members {
		nodes, gpus = append(nodes, alloc.Node), gpus+len(alloc.GPUs)
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	place, size := strings.Join(nodes, ", "), render.Count(len(members), "member")
	if len(nodes) > maxNodesNamed {
		place = render.Count(len(nodes), "node")
	}
	if gpus > 0 {
		size += " with " + render.Count(gpus, "GPU")
	}
	gang := strings.TrimSpace(spec.Framework.String() + " gang")
	switch first := slices.IndexFunc(members, func(alloc view.Allocation) bool { return alloc.Index == 0 }); {
	case first < 0:
		return fmt.Sprintf("the %s grows on %s: %s", gang, place, size)
	case members[first].Attempt > 1:
		return fmt.Sprintf("the %s restarts on %s: %s", gang, place, size)
	default:
		return fmt.Sprintf("the %s starts on %s: %s", gang, place, size)
	}
}

func (n *narrator) began(alloc *view.Allocation) {
	if !n.isMember(alloc) {
		n.sayPlace(alloc)
	}
}

func (n *narrator) sayPlace(alloc *view.Allocation) {
	if !n.large {
		n.console.Notify("%s is on %s: %s", trialName(alloc), alloc.Node, describePlace(alloc))
	}
}

func (n *narrator) ended(alloc *view.Allocation, job *view.Job) {
	switch {
	case alloc.State == structs.AllocSucceeded && alloc.Message != "": // such as that output was lost
		n.console.Notify("%s.%d: %s", alloc.Task, alloc.Index, alloc.Message)
		return
	case !wentWrong(alloc), job.Counts.Total() == 1 && job.State.Final():
		return
	case n.isMember(alloc) && job.FirstFailure != nil: // which is told in its place
		return
	}
	if count := n.failures.Add(1); !n.large || count <= maxNarrated {
		n.console.Notify("%s", describeSetback(alloc))
	} else if count == maxNarrated+1 {
		n.console.Notify("more instances have failed: `muster status --all %d` lists them", job.ID)
	}
}
