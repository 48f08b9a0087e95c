package scheduler

import (
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/lifecycle"
	"github.com/muster/muster/server/scheduler/fair"
	"github.com/muster/muster/structs"
)

// demand is an instance, or a gang, that has been taken from the queue.
type demand struct {
	from  *waiting
	index int
	retry bool
}

func (d demand) instance() structs.Instance {
	return structs.Instance{Job: d.from.Job, Task: d.from.Task, Index: d.index}
}

// head is the next demand of a task that has one.
func (w *waiting) head() demand {
	if len(w.again) > 0 {
		return demand{w, w.again[0].First, true}
	}
	return demand{w, w.fresh[0].First, false}
}

// run is demands that are next to each other in the queue and want the same, so
// that one search serves them all.
type run struct {
	shape     *shape
	avoid     structs.NodeID
	demands   []demand
	proposals []fsm.Placement // a worker's, for the first of demands
	// whole is one demand that must be tried out before it is taken: a gang, or one whose
	// place decides whether it is within its limits.
	whole bool
	// onNotice is a whole run that uses headroom which is kept for another.
	onNotice bool
}

func extend(runs []*run, d demand, avoid structs.NodeID) []*run {
	sh := d.from.bucket.shape
	if n := len(runs); n > 0 && runs[n-1].shape == sh && runs[n-1].avoid == avoid {
		runs[n-1].demands = append(runs[n-1].demands, d)
		return runs
	}
	return append(runs, &run{shape: sh, avoid: avoid, demands: []demand{d}})
}

// take starts a round with the next demands, up to limit, and charges for them.
func (q *queue) take(s *Scheduler, limit int) (runs []*run) {
	for limit > 0 && q.accounts.Busy() {
		account, contested := q.accounts.Next()
		b, _ := q.lanes[account].awake.Min()
		w, _ := b.tasks.Min()
		headroom, binding := account.Headroom(b.shape.need)
		switch {
		case headroom == 0 && len(runs) > 0, b.shape.asleep && !*account.Queue.Backfill && len(runs) > 0:
			return runs // decide on what is really held, once this round is over
		case headroom == 0 && (b.atLimit() || !*account.Queue.Backfill || !*s.view.Job(w.Job).Spec.Requeue && !s.outranksReservation(b)):
			if (!*account.Queue.Backfill || w.overdueAt() <= s.now) && s.couldEverFit(b.shape) {
				binding.Claim(b.demand())
				q.stall(binding, w, false)
			}
			if q.parkAtLimit(b); s.servesNotice(b) {
				s.preempt() // before more start on notice, only to be stopped
				s.preempting.want(s.now)
			}
		case b.shape.asleep && !*account.Queue.Backfill && s.couldEverFit(b.shape):
			account.Parent.Block()
			q.stall(account.Parent, w, true)
		case b.shape.asleep:
			b.park(true)
		case b.needsTrial() || headroom == 0:
			if len(runs) == 0 {
				runs, _ = q.pull(s.view, runs, w, 1)
				for _, r := range runs {
					r.whole, r.onNotice = true, headroom == 0 && !s.outranksReservation(b)
				}
			}
			return runs
		default:
			var n int
			if contested {
				headroom = 1
			}
			runs, n = q.pull(s.view, runs, w, min(limit, headroom))
			limit -= n
		}
	}
	return runs
}

func (b *bucket) needsTrial() bool {
	sh := b.shape
	return sh.parts != nil || sh.Exclusive && b.account.Limited() || sh.GPUs > 0 && b.account.LimitsModels()
}

// pull takes up to limit of a task's demands.
func (q *queue) pull(view *fsm.State, runs []*run, w *waiting, limit int) (_ []*run, taken int) {
	limit = w.allowed(limit)
	for taken < limit && len(w.again) > 0 {
		d := w.head()
		w.again = dropFirst(w.again, 1)
		if previous, _ := view.Waits(d.instance()); previous != nil {
			runs, taken = extend(runs, d, lifecycle.Avoid(previous)), taken+1
		}
	}
	for taken < limit && len(w.fresh) > 0 {
		first, n := w.fresh[0].First, min(limit-taken, w.fresh[:1].Len())
		for i := range n {
			runs = extend(runs, demand{from: w, index: first + i}, 0)
		}
		w.fresh, taken = dropFirst(w.fresh, n), taken+n
	}
	w.charge(taken)
	q.taken = append(q.taken, w)
	return runs, taken
}

// dropFirst removes n integers from the first range, which has at least that many.
func dropFirst(set structs.Ranges, n int) structs.Ranges {
	if left := set[:1].Len() - n; left > 0 {
		return append(structs.Span(set[0].First+n, left), set[1:]...)
	}
	return set[1:]
}

// charge counts n demands as placed, by what they ask for.
func (w *waiting) charge(n int) {
	w.useRoom(n)
	w.bucket.account.Charge(structs.Holdings{Amounts: w.bucket.shape.need}, n)
	w.list()
}

// giveBack undoes the taking of demands that found no place, or were not tried.
func (q *queue) giveBack(runs []*run) {
	for _, r := range runs {
		for _, d := range r.demands {
			if d.retry {
				d.from.again = d.from.again.With(d.index)
			} else {
				d.from.fresh = d.from.fresh.With(d.index)
			}
			d.from.charge(-1)
		}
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

// stuck lists, in the order of their turns, the buckets that are asleep or at a limit, and
// that keep accepts.
func (q *queue) stuck(keep func(*bucket) bool) (buckets []*bucket) {
	for sh := range q.asleep {
		for _, b := range sh.buckets {
			if b.tasks.Len() > 0 && keep(b) {
				buckets = append(buckets, b)
			}
		}
	}
	for b := range q.limited {
		if !b.shape.asleep && b.tasks.Len() > 0 && keep(b) {
			buckets = append(buckets, b)
		}
	}
	// The first sort takes out the order of the maps.
	slices.SortFunc(buckets, func(a, b *bucket) int { return a.demand().Compare(b.demand().Rank) })
	slices.SortStableFunc(buckets, func(a, b *bucket) int { return fair.Compare(a.account, a.demand(), b.account, b.demand()) })
	return buckets
}
