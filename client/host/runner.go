package host

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/client/keeper"
	"github.com/muster/muster/client/launch"
	"github.com/muster/muster/structs"
)

// runner is the goroutine that owns the records. It works in batches: it takes
// all that is waiting, saves the changes in one write, and only then lets
// anything that depends on them go on.
type runner struct {
	*Machine
	ctx    context.Context
	boot   string
	keeper *keeper.Conn
	lease  structs.Uptime

	records map[agent.Key]*record
	// events is work that other goroutines have for this one. An error from it
	// means that the machine cannot go on.
	events chan func() error

	// The batch so far.
	changed   map[agent.Key]struct{}
	launches  []*agent.Launch
	forgotten []agent.Key
	forAgent  agent.News
}

func newRunner(ctx context.Context, m *Machine) *runner {
	return &runner{Machine: m, ctx: ctx, events: make(chan func() error, 256), changed: map[agent.Key]struct{}{}}
}

func (r *runner) post(event func() error) {
	select {
	case r.events <- event:
	case <-r.ctx.Done():
	}
}

func (r *runner) run() {
	collection := time.NewTicker(collectionPeriod)
	defer collection.Stop()
	r.collect()
	for err := error(nil); err == nil; {
		select {
		case <-collection.C:
			r.collect()
		case <-r.ctx.Done():
			return
		case <-r.ordered:
		case fault := <-r.gpus.Faults():
			r.forAgent.Faults = append(r.forAgent.Faults, fault)
		case event := <-r.events:
			err = event()
		}
		for waiting := len(r.events); waiting > 0 && err == nil; waiting-- {
			err = (<-r.events)()
		}
		for _, orders := range r.takeOrders() {
			r.obey(&orders)
		}
		r.commit(err)
	}
}

func (r *runner) obey(orders *agent.Orders) {
	if orders.Freeze {
		r.lease = 0
		time.AfterFunc(keeperPatience, func() { r.post(r.freezeUnaided) })
	}
	if orders.Lease != 0 {
		r.lease = orders.Lease
	}
	for _, stops := range [][]agent.Stop{orders.Kill, orders.Stop} {
		for _, stop := range stops {
			if run := r.records[stop.Key]; run != nil && !run.sent && run.End == nil {
				r.end(run, keeper.EndNow(stop.Reason, stop.Message))
			}
		}
	}
	if orders.Freeze || orders.Lease != 0 || len(orders.Kill)+len(orders.Stop) > 0 {
		r.keeper.Send(&keeper.Orders{Kill: orders.Kill, Freeze: orders.Freeze, Lease: orders.Lease, Stop: orders.Stop})
	}
	for _, key := range orders.Forget {
		if run := r.records[key]; run != nil && run.End != nil {
			r.forget(key)
		}
	}
	for i := range orders.Start {
		if launch := &orders.Start[i]; r.records[launch.Key()] == nil {
			r.records[launch.Key()] = &record{Run: agent.Run{Key: launch.Key(), Grant: launch.Grant}, Boot: r.boot, Lineage: r.keeper.Lineage}
			r.changed[launch.Key()] = struct{}{}
			r.launches = append(r.launches, launch)
		}
	}
	r.gpus.Trust(orders.TrustGPUs...)
}

// keeperPatience is how long the keeper has to freeze its runs itself. If it is only busy, it
// may be starting a command in one of them, and to freeze that half way would hang it. This is
// well within the leader's margin beyond the lease.
const keeperPatience = 300 * time.Millisecond

// freezeUnaided freezes what the keeper has not, since that may be stuck.
func (r *runner) freezeUnaided() error {
	if r.lease != 0 {
		return nil
	}
	var running []agent.Key
	for key, run := range r.records {
		if run.Started != 0 && run.End == nil && !run.Frozen {
			running = append(running, key)
			run.Frozen = true
			r.forAgent.Runs = append(r.forAgent.Runs, run.Run)
		}
	}
	if err := r.keeper.Freeze(running); err != nil {
		r.config.Logger.Error("tasks could not be paused at the end of the lease", "error", err)
	}
	return nil
}

func (r *runner) forget(key agent.Key) {
	delete(r.records, key)
	r.changed[key] = struct{}{}
	r.forgotten = append(r.forgotten, key)
}

// update takes the keeper's word for a run.
func (r *runner) update(run *record, now agent.Run) {
	if run.Started == 0 || now.End != nil {
		r.measureGPUs(run, r.gpus.Sample(), nil)
	}
	run.Run, run.sent = now, true
	if now.End != nil {
		if now.End.Usage != nil {
			run.GPU.addTo(now.End.Usage)
		}
		r.release(run.Key)
		r.traffic.Delete(run.Key)
	} else {
		r.traffic.LoadOrStore(run.Key, new(atomic.Uint64))
	}
	r.changed[run.Key] = struct{}{}
	r.forAgent.Runs = append(r.forAgent.Runs, run.Run)
}

// end ends a run that no keeper has.
func (r *runner) end(run *record, end *agent.End) {
	if run.abandon != nil {
		run.abandon()
	}
	if err := r.node.Logs.Log(run.Key.Epoch, run.Key.Alloc).End(); err != nil {
		r.config.Logger.Warn("a log could not be ended", "error", err)
	}
	ended := run.Run
	ended.Frozen, ended.End = false, end
	r.update(run, ended)
}

// release works aside, since a scratch folder can hold a million files.
func (r *runner) release(key agent.Key) {
	r.workers.Go(func() {
		if err := r.node.Folders.Release(key); err != nil {
			r.config.Logger.Warn("a scratch folder could not be removed", "error", err)
		}
	})
}

func (r *runner) commit(failure error) {
	var unsaved error
	if len(r.changed) > 0 {
		if unsaved = r.store.save(r.changed, r.records); unsaved == nil {
			clear(r.changed)
		} else {
			// The keeper has the ends too, and the next batch tries again.
			r.config.Logger.Error("the record of runs could not be saved", "error", unsaved)
		}
	}
	for _, launch := range r.launches {
		switch run := r.records[launch.Key()]; {
		case run == nil || run.End != nil:
		case unsaved != nil:
			r.end(run, keeper.EndNow(structs.ReasonNodeFault, "the node could not record its start: "+unsaved.Error()))
		default:
			// Each works aside, since a task's folder may be on a mount that hangs.
			var ctx context.Context
			ctx, run.abandon = context.WithCancel(r.ctx)
			go r.prepare(ctx, run, launch, r.keeper.Layout.Enforces(isolate.Devices))
		}
	}
	// Until a record's removal is saved, a keeper without it would mean "never started".
	if unsaved == nil && len(r.forgotten) > 0 {
		r.keeper.Send(&keeper.Orders{Forget: r.forgotten})
		r.forgotten = nil
	}
	if failure != nil || len(r.forAgent.Runs)+len(r.forAgent.Samples)+len(r.forAgent.Faults) > 0 {
		r.publish(r.forAgent, failure)
	}
	r.launches, r.forAgent = nil, agent.News{}
}

func (r *runner) prepare(ctx context.Context, run *record, allocation *agent.Launch, filtered bool) {
	var process *keeper.Process
	err := r.unpack(ctx, allocation)
	if err == nil {
		process, err = r.node.Describe(allocation, filtered)
	}
	if r.ctx.Err() != nil {
		return // the next agent starts it
	}
	r.post(func() error {
		run.abandon()
		fault, ofTask := errors.AsType[*launch.TaskError](err)
		switch {
		case run.End != nil: // it was stopped meanwhile
			r.release(run.Key)
		case ofTask:
			end := keeper.EndNow(structs.ReasonStartFailed, fault.Message)
			end.ExitCode = fault.ExitCode
			r.end(run, end)
		case err != nil:
			r.end(run, keeper.EndNow(structs.ReasonNodeFault, "the node could not start it: "+err.Error()))
		default:
			run.sent = true
			r.keeper.Send(&keeper.Orders{Start: []*keeper.Process{process}})
		}
		return nil
	})
}

func (r *runner) unfinished() []agent.Key {
	var keys []agent.Key
	for key, run := range r.records {
		if run.End == nil {
			keys = append(keys, key)
		}
	}
	return keys
}

const collectionPeriod = 6 * time.Hour

// collect removes old logs and folders.
func (r *runner) collect() {
	stale := r.node.Folders.Stale(time.Now(), r.unfinished())
	r.workers.Go(func() {
		if err := errors.Join(launch.Remove(stale...), r.node.Logs.Collect(time.Now())); err != nil {
			r.config.Logger.Warn("old logs or folders could not be removed", "error", err)
		}
	})
}
