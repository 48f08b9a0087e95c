package scheduler

import (
	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/lifecycle"
	"github.com/muster/muster/server/scheduler/fair"
	"github.com/muster/muster/structs"
)

// wholeGang stands for a gang where a task is expected. It has the one instance, 0.
const wholeGang = -1

type taskID struct {
	job  structs.JobID
	task int
}

// waiting is one task's instances that could start now.
type waiting struct {
	fair.Rank
	bucket *bucket
	since  structs.Time
	lasts  structs.Duration // at most; zero if it has no time limit

	fresh, again structs.Ranges
	room         *int // what is left of its job's max_parallel; nil for no limit
	listed       bool // in its bucket
}

func (w *waiting) id() taskID { return taskID{w.Job, w.Task} }

func (w *waiting) pending() bool { return len(w.fresh)+len(w.again) > 0 }

// overdueAt is when it has waited long enough to have something set aside for it.
func (w *waiting) overdueAt() structs.Time { return w.since.Add(*w.bucket.account.Queue.ReserveAfter) }

// allowed says how many of n instances there is room for.
func (w *waiting) allowed(n int) int {
	if w.room != nil {
		return min(n, *w.room)
	}
	return n
}

func (w *waiting) useRoom(n int) {
	if w.room != nil {
		*w.room -= n
	}
}

// list keeps a task in its bucket just while it has an instance that may start.
func (w *waiting) list() { w.setListed(w.pending() && w.allowed(1) > 0) }

func (w *waiting) setListed(listed bool) {
	if listed == w.listed {
		return
	}
	b := w.bucket
	b.change(func() {
		if w.listed = listed; !listed {
			b.tasks.Delete(w)
			b.shortest.Delete(w)
		} else if b.tasks.Set(w); w.lasts != 0 {
			b.shortest.Set(w)
		}
	})
}

// longest is how long an attempt of a task, or of a gang, can hold its place; or zero.
func longest(spec *structs.JobSpec, task int) structs.Duration {
	if spec.TimeLimit == 0 {
		return 0
	}
	var grace structs.Duration
	for i := range spec.Tasks {
		if i == task || task == wholeGang {
			grace = max(grace, *spec.Tasks[i].Grace)
		}
	}
	return spec.TimeLimit + grace
}

// sync makes the queue hold what a job wants. Retries come by their own deadlines,
// except a gang's, which depend on the gang.
func (q *queue) sync(view *fsm.State, job *structs.Job, want lifecycle.Want, now structs.Time) {
	var room *int
	if want.Room != lifecycle.Unlimited {
		room = new(want.Room)
	}
	for i := range job.Tasks {
		var fresh, again structs.Ranges
		if want.Alone(i) {
			fresh = job.Tasks[i].Fresh
		}
		switch w := q.tasks[taskID{job.ID, i}]; {
		case job.Tasks[i].Again == 0:
		case job.Spec.IsMember(i) && want.Alone(i):
			again = regrowth(view, taskID{job.ID, i}, now)
		case !job.Spec.IsMember(i) && w != nil:
			again = w.again
		}
		if job.Spec.Tasks[i].Helper {
			q.set(job, i, fresh, again, nil)
		} else {
			q.set(job, i, fresh, again, room)
		}
	}
	if want.Gang {
		q.set(job, wholeGang, structs.Span(0, 1), nil, nil)
	} else if job.Gang != nil {
		q.set(job, wholeGang, nil, nil, nil)
	}
}

// regrowth lists the members that an elastic gang has lost, or left out when it restarted.
func regrowth(view *fsm.State, id taskID, now structs.Time) (again structs.Ranges) {
	for previous := range view.Again(id.job) {
		if previous.Task == id.task && lifecycle.RetryAt(previous) <= now {
			again = again.With(previous.Index)
		}
	}
	return again
}

// set replaces what waits of one task.
func (q *queue) set(job *structs.Job, task int, fresh, again structs.Ranges, room *int) {
	if len(fresh)+len(again) == 0 && q.tasks[taskID{job.ID, task}] == nil {
		return
	}
	w := q.entry(job, task)
	if priority, lasts := *job.Spec.Priority, longest(job.Spec, task); w.Priority != priority || w.lasts != lasts {
		w.setListed(false)
		w.Priority, w.lasts, q.topPriority = priority, lasts, max(q.topPriority, priority)
	}
	w.fresh, w.again, w.room = fresh, again, room
	q.update(w)
}

func (q *queue) entry(job *structs.Job, task int) *waiting {
	id := taskID{job.ID, task}
	w := q.tasks[id]
	if w == nil {
		w = &waiting{Rank: fair.Rank{Job: job.ID, Task: task}, bucket: q.join(job, id), since: job.Submitted}
		q.tasks[id] = w
	}
	return w
}

// retry adds an instance, if it waits for another attempt. Its job must be synced afterwards.
func (q *queue) retry(view *fsm.State, in structs.Instance) {
	if previous, _ := view.Waits(in); previous != nil {
		w := q.entry(view.Job(in.Job), in.Task)
		w.again = w.again.With(in.Index)
	}
}

// withdraw takes out an instance that is to be started in another way.
func (q *queue) withdraw(id taskID, index int) {
	if w := q.tasks[id]; w != nil {
		w.fresh, w.again = w.fresh.Without(index), w.again.Without(index)
		w.useRoom(1)
		q.update(w)
	}
}

// update lists a task, or forgets it if nothing of it waits.
func (q *queue) update(w *waiting) {
	if w.list(); !w.pending() && q.tasks[w.id()] == w {
		delete(q.tasks, w.id())
		q.leave(w.bucket)
	}
}
