package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// A job may have a million instances, and each open log costs its node, a server
// and this process some memory. An allocation that finds no live stream free is
// printed when it has ended.
const (
	maxLiveStreams  = 256
	maxEndedStreams = 16
)

// lostPatience is how long the log of an allocation whose node was lost may hold
// up what follows it.
const lostPatience = 5 * time.Second

// follower prints the output of a job's allocations as a watch reports them.
// Each instance's attempts are printed in order.
type follower struct {
	printer *logPrinter
	// began and ended are called before and after an allocation's output.
	began func(alloc *view.Allocation)
	ended func(alloc *view.Allocation, job *view.Job)

	abort               context.CancelCauseFunc
	liveSlots, endSlots chan struct{}
	streams             sync.WaitGroup
	latest              sync.Map // of instance to *followed, until that has had its say
	saidCrowded         bool
	incomplete          atomic.Bool // some log could not be read
}

type instance struct {
	task  string
	index int
}

// followed is an attempt whose output is being printed.
type followed struct {
	attempt int
	end     chan ending   // takes its final state, and is then set to nil
	printed chan struct{} // closed when it has had its say
}

type ending struct {
	alloc *view.Allocation
	job   *view.Job
}

func newFollower(printer *logPrinter) *follower {
	return &follower{
		printer:   printer,
		began:     func(*view.Allocation) {},
		ended:     func(*view.Allocation, *view.Job) {},
		liveSlots: make(chan struct{}, maxLiveStreams),
		endSlots:  make(chan struct{}, maxEndedStreams),
	}
}

// A selector sees each event first. It may drop allocations from it, says from
// how many lines before their end to print the others, and may end the watch.
type selector func(event *view.JobEvent) (tail int, last bool)

// follow returns the job as last seen, once all that was selected is printed.
func (f *follower) follow(ctx context.Context, id structs.JobID, instances sdk.Instances, choose selector) (view.Job, error) {
	ctx, f.abort = context.WithCancelCause(ctx)
	defer f.abort(nil)
	var job view.Job
	for event, err := range f.printer.client.WatchInstances(ctx, sdk.Ref(id), instances) {
		if err != nil {
			f.abort(err)
			break
		}
		job = event.Job
		slices.SortStableFunc(event.Allocations, func(a, b view.Allocation) int { return cmp.Compare(a.Attempt, b.Attempt) })
		tail, last := choose(&event)
		for _, alloc := range event.Allocations {
			f.observe(ctx, &alloc, &event.Job, tail)
		}
		if last {
			break
		}
	}
	f.streams.Wait()
	return job, context.Cause(ctx)
}

func (f *follower) observe(ctx context.Context, alloc *view.Allocation, job *view.Job, tail int) {
	if ctx.Err() != nil {
		return
	}
	key := instance{alloc.Task, alloc.Index}
	stored, _ := f.latest.Load(key)
	current, _ := stored.(*followed)
	if current == nil || current.attempt < alloc.Attempt {
		slots, found := f.takeSlot(ctx, alloc)
		if !found {
			return
		}
		previous, end, printed := current, make(chan ending, 1), make(chan struct{})
		current = &followed{alloc.Attempt, end, printed}
		f.latest.Store(key, current)
		f.streams.Go(func() {
			defer func() { f.latest.CompareAndDelete(key, current); close(printed); <-slots }()
			if previous != nil {
				<-previous.printed
			}
			f.stream(ctx, alloc, tail, end)
		})
	}
	if alloc.State.Final() && current.attempt == alloc.Attempt && current.end != nil {
		current.end <- ending{alloc, job}
		current.end = nil
	}
}

// takeSlot waits only for an allocation that has ended: the streams ahead of that
// one are sure to finish.
func (f *follower) takeSlot(ctx context.Context, alloc *view.Allocation) (slots chan struct{}, found bool) {
	if alloc.State.Final() {
		select {
		case f.endSlots <- struct{}{}:
			return f.endSlots, true
		case <-ctx.Done():
			return nil, false
		}
	}
	select {
	case f.liveSlots <- struct{}{}:
		return f.liveSlots, true
	default:
		if !f.saidCrowded {
			f.printer.console.Notify("showing the output of %d instances as it comes, and of the others as each ends", maxLiveStreams)
		}
		f.saidCrowded = true
		return nil, false
	}
}

func (f *follower) stream(ctx context.Context, alloc *view.Allocation, tail int, end <-chan ending) {
	if ctx.Err() != nil {
		return
	}
	f.began(alloc)
	reading, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var final ending
	var awaited sync.WaitGroup
	awaited.Go(func() {
		select {
		case final = <-end:
			if final.alloc.Reason == structs.ReasonNodeLost {
				time.AfterFunc(lostPatience, func() { giveUp(fmt.Errorf("node %s does not answer", alloc.Node)) })
			}
		case <-ctx.Done():
		}
	})
	switch err := f.printer.print(reading, alloc, sdk.LogOptions{Tail: tail, Follow: true}); {
	case errors.Is(err, errOutput):
		f.abort(err)
	case err != nil && ctx.Err() == nil:
		f.incomplete.Store(true)
		f.printer.console.Notify("%v", err)
	}
	if awaited.Wait(); final.alloc != nil {
		f.ended(final.alloc, final.job)
	}
}
