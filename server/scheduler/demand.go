package scheduler

import (
	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/lifecycle"
	"github.com/muster/muster/structs"
)

// demand is an instance that has been taken from the queue.
type demand struct {
	from  *waiting
	index int
	retry bool
}

func (d demand) instance() structs.Instance {
	return structs.Instance{Job: d.from.job, Task: d.from.task, Index: d.index}
}

// run is demands that are next to each other in the queue and want the same, so
// that one search serves them all.
type run struct {
	shape     *shape
	avoid     structs.NodeID
	demands   []demand
	proposals []fsm.Placement // a worker's, for the first of demands
}

func extend(runs []*run, d demand, avoid structs.NodeID) []*run {
	if n := len(runs); n > 0 && runs[n-1].shape == d.from.shape && runs[n-1].avoid == avoid {
		runs[n-1].demands = append(runs[n-1].demands, d)
		return runs
	}
	return append(runs, &run{shape: d.from.shape, avoid: avoid, demands: []demand{d}})
}

// take starts a round with the next demands, up to limit. Each run is then
// settled, and the round ended.
func (q *queue) take(view *fsm.State, limit int) []*run {
	var runs []*run
	for limit > 0 && q.busy() {
		sh, _ := q.awake.Min()
		w, _ := sh.tasks.Min()
		for w.allowed(limit) > 0 && len(w.again) > 0 {
			d := demand{from: w, index: w.again[0].First, retry: true}
			w.again = dropFirst(w.again, 1)
			if previous, _ := view.Waits(d.instance()); previous != nil {
				runs, limit = extend(runs, d, lifecycle.Avoid(previous)), limit-1
				w.useRoom(1)
			}
		}
		for w.allowed(limit) > 0 && len(w.fresh) > 0 {
			first, n := w.fresh[0].First, min(w.allowed(limit), w.fresh[:1].Len())
			for i := range n {
				runs = extend(runs, demand{from: w, index: first + i}, 0)
			}
			w.fresh, limit = dropFirst(w.fresh, n), limit-n*sh.size()
			w.useRoom(n)
		}
		q.relist(w)
		q.taken = append(q.taken, w)
	}
	return runs
}

// dropFirst removes n integers from the first range, which has at least that many.
func dropFirst(set structs.Ranges, n int) structs.Ranges {
	if left := set[:1].Len() - n; left > 0 {
		return append(structs.Span(set[0].First+n, left), set[1:]...)
	}
	return set[1:]
}

// settle puts back the demands of a run that found no place, and their shape to
// sleep.
func (q *queue) settle(r *run, placed int) {
	for _, d := range r.demands[placed:] {
		q.sleep(r.shape)
		d.from.useRoom(-1)
		if d.retry {
			d.from.again = d.from.again.With(d.index)
		} else {
			d.from.fresh = d.from.fresh.With(d.index)
		}
		q.relist(d.from)
	}
}

// endRound forgets the tasks that have nothing left to place.
func (q *queue) endRound() {
	for _, w := range q.taken {
		q.update(w)
	}
	clear(q.taken)
	q.taken = q.taken[:0]
}
