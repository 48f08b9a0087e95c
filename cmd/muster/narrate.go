package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// maxNarrated is how many instances get a line of their own. A larger job gets
// totals, and a line for this many failures.
const maxNarrated = 16

// A job that starts at once needs no word about waiting, and one that waits for
// days should not fill the screen. So reports begin late and grow rare.
const (
	firstReport   = 500 * time.Millisecond
	slowestReport = 30 * time.Second
)

// narrator tells the user what becomes of a job, around its output.
type narrator struct {
	client   *sdk.Client
	console  *render.Console
	id       structs.JobID
	large    bool
	failures atomic.Int64

	mu     sync.Mutex
	counts view.Counts
	nodes  map[string]bool
}

// narrate prints a job's output and progress until it ends, and then concludes.
func narrate(ctx context.Context, client *sdk.Client, console *render.Console, id structs.JobID, spec *structs.JobSpec) error {
	instances := 0
	for _, task := range spec.Tasks {
		instances += *task.Count
	}
	n := &narrator{client: client, console: console, id: id, large: instances > maxNarrated, nodes: map[string]bool{}}
	follower := newFollower(&logPrinter{client: client, console: console, prefix: instances > 1})
	follower.began, follower.ended = n.began, n.ended

	reporting, stopReporting := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() { n.report(reporting) })
	job, err := follower.follow(ctx, id, n.note)
	stopReporting()
	reporter.Wait()
	if err != nil {
		return err
	}
	return conclude(console, &job)
}

func (n *narrator) note(event *view.JobEvent) (tail int, last bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.counts = event.Job.Counts
	for _, alloc := range event.Allocations {
		n.nodes[alloc.Node] = true
	}
	return 0, false
}

func (n *narrator) began(alloc *view.Allocation) {
	if !n.large {
		n.console.Notify("%s is on %s: %s", attemptName(alloc), alloc.Node, describePlace(alloc))
	}
}

func (n *narrator) ended(alloc *view.Allocation, job *view.Job) {
	if !wentWrong(alloc) || job.Counts.Total() == 1 && job.State.Final() {
		return
	}
	if !n.large {
		n.console.Notify("%s %s", attemptName(alloc), describeAllocEnd(alloc))
	} else if count := n.failures.Add(1); count <= maxNarrated {
		n.console.Notify("%s on %s %s", attemptName(alloc), alloc.Node, describeAllocEnd(alloc))
	} else if count == maxNarrated+1 {
		n.console.Notify("more instances have failed: `muster status --all %d` lists them", n.id)
	}
}

// report says now and then why the job waits, and how far a large one has come,
// when either has changed.
func (n *narrator) report(ctx context.Context) {
	var saidCounts view.Counts
	var saidWaiting string
	for pause := firstReport; ; pause = min(2*pause, slowestReport) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		n.mu.Lock()
		counts, nodes := n.counts, len(n.nodes)
		n.mu.Unlock()
		if n.large && nodes > 0 && counts != saidCounts {
			n.console.Notify("job %d has used %s: %s", n.id, render.Count(nodes, "node"), describeCounts(counts))
			saidCounts = counts
		}
		if counts.Pending == 0 {
			continue
		}
		// What holds a job back changes with the cluster, of which its watch says nothing.
		if job, err := n.client.Job(ctx, sdk.Ref(n.id)); err == nil && job.Waiting != "" && job.Waiting != saidWaiting {
			n.sayWhy(ctx)
			saidWaiting = job.Waiting
		}
	}
}

// sayWhy asks for the long answer, which costs the leader far more than the short one.
func (n *narrator) sayWhy(ctx context.Context) {
	if why, err := n.client.Why(ctx, sdk.Ref(n.id)); err == nil && why.Cause != "" {
		n.console.Notify("job %d is waiting: %s", n.id, why.Waiting)
		n.console.Notify("its start: %s", describeStart(&why))
	}
}
