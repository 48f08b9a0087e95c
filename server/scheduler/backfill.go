package scheduler

import (
	"slices"

	"github.com/muster/muster/server/scheduler/fair"
	"github.com/muster/muster/structs"
)

// backfill uses what reservations leave idle, for work that will not delay them: work that
// ends in time, or if nobody knows the time, work that can be preempted and requeued.
func (s *Scheduler) backfill() {
	for _, c := range s.reservations() {
		ids := nodesOf(c.members)
		idle := make([]*structs.Ledger, len(ids))
		for i, id := range ids {
			idle[i] = s.ledger(id)
		}
		var buckets []*bucket
		for sh := range s.queue.asleep {
			if sh.mayFit(idle) {
				for _, b := range sh.buckets {
					buckets = append(buckets, b)
				}
			}
		}
		for w := s.nextFiller(c, buckets); w != nil; w = s.nextFiller(c, buckets) {
			if !s.fill(c, ids, w) {
				buckets = slices.DeleteFunc(buckets, func(b *bucket) bool { return b == w.bucket })
			}
		}
	}
}

// nextFiller finds whose turn it is among the tasks that may use a reservation's places.
func (s *Scheduler) nextFiller(c *claim, buckets []*bucket) (best *waiting) {
	demand := func(w *waiting) fair.Demand { return fair.Demand{Rank: w.Rank, Need: w.bucket.shape.need} }
	for _, b := range buckets {
		w := s.filler(c, b)
		if w != nil && (best == nil || fair.Compare(b.account, demand(w), best.bucket.account, demand(best)) < 0) {
			best = w
		}
	}
	return best
}

// backfillDepth bounds the search for a task that may use a reservation's places.
const backfillDepth = 16

// filler returns the first of a bucket's first few tasks that may use a reservation's places, or
// else its shortest if that may.
func (s *Scheduler) filler(c *claim, b *bucket) *waiting {
	if !*b.account.Queue.Backfill || b.atLimit() {
		return nil
	}
	admitted := func(w *waiting) bool { return c.admits(s.view.Job(w.Job).Spec, w.lasts, s.now) }
	shortest, limited := b.shortest.Min()
	if c.at != never && (!limited || !admitted(shortest)) {
		return nil // if the shortest would not end in time, none would
	}
	depth := 0
	for w := range b.tasks.Scan {
		if admitted(w) {
			return w
		}
		if depth++; depth == backfillDepth {
			break
		}
	}
	if limited && admitted(shortest) {
		return shortest
	}
	return nil
}

// admits reports whether work of some length may use a reservation's places.
func (c *claim) admits(spec *structs.JobSpec, lasts structs.Duration, now structs.Time) bool {
	if c.at == never {
		return *spec.Requeue
	}
	return lasts != 0 && now.Add(lasts) <= c.at
}

func (s *Scheduler) fill(c *claim, reserved []structs.NodeID, w *waiting) bool {
	r := w.head().request()
	if _, waits := s.view.Waits(r.first); !waits && r.first.Task != wholeGang {
		return false
	}
	members, result := s.tryOut(r, s.unfenced(c))
	if result != fits {
		return false
	}
	for i := range members {
		_, there := slices.BinarySearch(reserved, members[i].Node)
		members[i].OnNotice = there && c.at == never
	}
	s.queue.withdraw(r.id(), r.first.Index)
	s.start(r, members)
	return true
}
