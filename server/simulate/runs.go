package simulate

import (
	"github.com/tidwall/btree"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

// run is an allocation as its node sees it. Its process never saves its work, and never
// leaves early when it is asked to.
type run struct {
	*structs.Allocation // as it was placed
	grace               structs.Duration
	signalled, end      structs.Time // zero for never
	reason              structs.Reason
}

type ending struct {
	at    structs.Time
	alloc structs.AllocID
}

// endings is the runs that will end, soonest first.
type endings struct{ *btree.BTreeG[ending] }

func newEndings() endings {
	less := func(a, b ending) bool { return a.at < b.at || a.at == b.at && a.alloc < b.alloc }
	return endings{btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

// next is the time of the soonest, or zero.
func (e endings) next() structs.Time {
	soonest, _ := e.Min()
	return soonest.at
}

// follow does what a node would on hearing of an allocation.
func (r *Replay) follow(alloc *structs.Allocation) {
	switch alloc.State {
	case structs.AllocStarting:
		r.startRun(alloc)
	case structs.AllocStopping:
		r.cutShort(&r.runs[alloc.ID-1], r.now, alloc.Stop)
	default:
	}
}

func (r *Replay) startRun(alloc *structs.Allocation) {
	r.touch()
	job, spec := r.accepted[alloc.Job-1], r.machine.Peek().Job(alloc.Job).Spec
	if job.fate == waiting {
		job.waited += r.now.Sub(job.since)
		job.fate, job.started, job.since = running, true, r.now
	}
	job.account.hold(alloc.Grant.Amounts(), 1)

	r.runs = append(r.runs, run{Allocation: alloc, grace: *spec.Tasks[0].Grace, reason: structs.ReasonExit})
	started := &r.runs[alloc.ID-1]
	if job.Duration != Endless {
		started.end = r.now.Add(job.Duration)
		r.endings.Set(ending{started.end, alloc.ID})
	}
	if spec.TimeLimit != 0 && (job.Duration == Endless || job.Duration > spec.TimeLimit) {
		r.cutShort(started, r.now.Add(spec.TimeLimit), structs.ReasonTimeLimit)
	}
	r.commit(&fsm.Report{Node: alloc.Node, Statuses: []structs.AllocStatus{{ID: alloc.ID, Started: r.now}}})
}

// cutShort signals a run at some time, and kills it when its grace is over. The first signal
// gives the reason.
func (r *Replay) cutShort(run *run, signal structs.Time, reason structs.Reason) {
	if run.signalled != 0 && run.signalled <= signal {
		return
	}
	r.endings.Delete(ending{run.end, run.ID})
	run.signalled, run.reason, run.end = signal, reason, structs.Earliest(run.end, signal.Add(run.grace))
	r.endings.Set(ending{run.end, run.ID})
}

// endRuns reports the runs whose time has come.
func (r *Replay) endRuns() {
	for at := r.endings.next(); at != 0 && at <= r.now; at = r.endings.next() {
		r.touch()
		soonest, _ := r.endings.PopMin()
		ended := &r.runs[soonest.alloc-1]
		status := structs.AllocStatus{ID: ended.ID, Outcome: structs.NewOutcome(ended.reason, new(0), "", r.now)}
		r.commit(&fsm.Report{Node: ended.Node, Statuses: []structs.AllocStatus{status}})

		job := r.accepted[ended.Job-1]
		job.account.hold(ended.Grant.Amounts(), -1)
		if stored := r.machine.Peek().Job(ended.Job); stored.Live() == 0 {
			job.endAttempt(stored.State, r.now)
		}
	}
}

func (job *record) endAttempt(state structs.JobState, now structs.Time) {
	ran := now.Sub(job.since)
	job.ran, job.since = job.ran+ran, now
	switch state {
	case structs.JobPending:
		job.fate, job.lost, job.preemptions = waiting, job.lost+ran, job.preemptions+1
		return
	case structs.JobSucceeded:
		job.fate = succeeded
	default:
		job.fate = timedOut
	}
	job.account.want(job.need, -1)
}

// Placement is where and when one attempt of one instance ran.
type Placement struct {
	Job        *Job
	Index      int
	Node       string
	Start, End structs.Duration // from the trace's zero; End may be Endless
	GPUs       []int
}

// Placements yields every allocation, in the order that they were made.
func (r *Replay) Placements(yield func(Placement) bool) {
	for _, run := range r.runs {
		node := &r.nodes[run.Node-1]
		p := Placement{Job: r.accepted[run.Job-1].Job, Index: run.Index, Node: node.Name, Start: run.Created.Sub(zero), End: Endless}
		if run.end != 0 {
			p.End = run.end.Sub(zero)
		}
		for _, gpu := range run.Grant.GPUs {
			p.GPUs = append(p.GPUs, node.Hardware.GPUPosition(gpu.ID))
		}
		if !yield(p) {
			return
		}
	}
}
