package api

import (
	"context"
	"encoding/json"
	"iter"
	"slices"
	"time"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/query"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// advance moves a long request on to a newer state, where its caller's token may
// no longer be good.
func (x *exchange) advance(state *fsm.State, job *structs.Job) (*structs.Job, error) {
	if err := x.authorize(state); err != nil {
		return nil, err
	}
	return x.refind(job)
}

// awaitJob returns a job once it is final or ready accepts it. If ctx ends first,
// it returns the job as it last saw it, with the cause.
func (x *exchange) awaitJob(ctx context.Context, job *structs.Job, ready func(*structs.Job) bool) (*structs.Job, error) {
	watcher, state := x.api.feed.Watch()
	for {
		var err error
		if job, err = x.advance(state, job); err != nil || job.State.Final() || ready(job) {
			return job, err
		}
		select {
		case <-watcher.Ready():
			state, _, _ = watcher.Next()
		case <-ctx.Done():
			return job, context.Cause(ctx)
		}
	}
}

// explainEvery bounds how often a watch asks why its job waits, since the answer
// can take a look at every node.
const explainEvery = 250 * time.Millisecond

// eventAllocations is about the most that one event holds, so that neither end needs
// the memory for a million.
const eventAllocations = 1000

// watch is what one caller has been told of one job.
type watch struct {
	x       *exchange
	out     *json.Encoder
	filter  query.AllocationFilter
	jobOnly bool

	told      *structs.Job
	waiting   string
	explained time.Time
}

func watchJob(x *exchange) error {
	watcher, state := x.api.feed.Watch()
	jobOnly := x.parameters.text("allocations") != "" && !x.parameters.flag("allocations")
	job, filter, err := x.filteredJob()
	if err == nil {
		job, err = x.advance(state, job)
	}
	if err != nil {
		return err
	}
	ctx, cancel := x.whileLeading()
	defer cancel()
	out := x.startStream("application/x-ndjson")
	w := watch{x: x, out: json.NewEncoder(out), filter: filter, jobOnly: jobOnly}
	// Whatever happens while an event is being sent goes into the next one, so a slow
	// reader gets fewer events, and holds nothing up.
	for changed := state.Allocations(job.ID); ; {
		recheck, err := w.tell(job, changed)
		if err != nil || job.State.Final() {
			return out.end(err)
		}
		select {
		case <-watcher.Ready():
		case <-recheck:
		case <-ctx.Done():
			return out.end(ctx.Err())
		}
		before := x.State
		state, changes, gap := watcher.Next()
		if job, err = x.advance(state, job); err != nil {
			return out.end(err)
		}
		if changed = slices.Values(changedAllocations(job.ID, changes)); gap {
			changed = differing(job.ID, before, state)
		}
	}
}

// differing yields those of a job's allocations that are not as they were before.
func differing(job structs.JobID, before, now *fsm.State) iter.Seq[*structs.Allocation] {
	return func(yield func(*structs.Allocation) bool) {
		for alloc := range now.Allocations(job) {
			if before.Attempt(alloc.Instance, alloc.Attempt) != alloc && !yield(alloc) {
				return
			}
		}
	}
}

// changedAllocations returns the newest value of each of a job's allocations that
// changes name, in the order that they first did.
func changedAllocations(job structs.JobID, changes []*fsm.Changes) []*structs.Allocation {
	var changed []*structs.Allocation
	positions := map[structs.AllocID]int{}
	for _, entry := range changes {
		for _, alloc := range entry.Allocations {
			if alloc.Job != job {
				continue
			}
			if at, again := positions[alloc.ID]; again {
				changed[at] = alloc
			} else {
				positions[alloc.ID], changed = len(changed), append(changed, alloc)
			}
		}
	}
	return changed
}

// tell sends an event if there is news. If it has put off asking why the job waits,
// it returns when to call it again.
func (w *watch) tell(job *structs.Job, changed iter.Seq[*structs.Allocation]) (recheck <-chan time.Time, err error) {
	waiting := w.waiting
	if early := explainEvery - time.Since(w.explained); !waits(job) {
		waiting = ""
	} else if early > 0 {
		recheck = time.After(early)
	} else {
		waiting, w.explained = w.x.explain(job), time.Now()
	}
	news := job != w.told || waiting != w.waiting
	event := view.JobEvent{Job: w.x.Job(job)}
	event.Job.Waiting = waiting
	if w.told == nil {
		event.Job.Spec = job.Spec
	}
	w.told, w.waiting = job, waiting
	if !w.jobOnly {
		err = w.fill(&event, changed)
	}
	if err == nil && (news || len(event.Allocations) > 0) {
		err = w.out.Encode(event)
	}
	return recheck, err
}

// fill adds allocations to an event, which it sends and empties whenever that is
// full. The attempts of an instance stay together.
func (w *watch) fill(event *view.JobEvent, changed iter.Seq[*structs.Allocation]) error {
	var previous structs.Instance
	for alloc := range changed {
		if !w.filter.Accepts(alloc) {
			continue
		}
		if len(event.Allocations) >= eventAllocations && alloc.Instance != previous {
			if err := w.out.Encode(view.JobEvent{Job: event.Job, Allocations: event.Allocations, More: true}); err != nil {
				return err
			}
			event.Job.Spec, event.Allocations = nil, event.Allocations[:0]
		}
		previous, event.Allocations = alloc.Instance, append(event.Allocations, w.x.Allocation(w.told, alloc))
	}
	return nil
}

func waits(job *structs.Job) bool {
	return slices.ContainsFunc(job.Tasks, func(task structs.TaskProgress) bool { return task.Waiting() > 0 })
}
