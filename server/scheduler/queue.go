package scheduler

import (
	"github.com/tidwall/btree"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/lifecycle"
	"github.com/muster/muster/structs"
)

// queue holds the instances that want a place, grouped by shape. A shape that does
// not fit sleeps, with everything that waits under it, so a backlog of any length
// costs nothing until there is room for some of it.
type queue struct {
	tasks  map[taskID]*waiting
	shapes map[shapeKey]*shape
	awake  *btree.BTreeG[*shape] // by their first task
	asleep map[*shape]struct{}
	taken  []*waiting // from in this round
}

const wholeGang = -1

type taskID struct {
	job  structs.JobID
	task int
}

// rank orders the queue: by priority, then by age. An instance that runs again
// keeps its job's rank.
type rank struct {
	priority int
	taskID
}

func (a rank) before(b rank) bool {
	if a.priority != b.priority {
		return a.priority > b.priority
	}
	return a.job < b.job || a.job == b.job && a.task < b.task
}

// waiting is one task's instances that could start now. A whole gang counts as the one
// instance of a task of its own.
type waiting struct {
	rank
	shape        *shape
	fresh, again structs.Ranges
	room         *int // what is left of its job's max_parallel; nil for no limit
	listed       bool // in its shape's tasks
}

func (w *waiting) pending() bool { return len(w.fresh)+len(w.again) > 0 }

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

func newQueue() *queue {
	return &queue{
		tasks:  map[taskID]*waiting{},
		shapes: map[shapeKey]*shape{},
		awake:  newTree(func(a, b *shape) bool { return a.first.before(b.first) }),
		asleep: map[*shape]struct{}{},
	}
}

func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{Degree: 16, NoLocks: true})
}

func (q *queue) busy() bool { return q.awake.Len() > 0 }

// sync makes the queue hold what a job wants. Retries come by their own deadlines,
// except a gang's, which depend on the gang.
func (q *queue) sync(view *fsm.State, job *structs.Job, want lifecycle.Want, now structs.Time) {
	var room *int
	if want.Room != lifecycle.Unlimited {
		room = new(want.Room)
	}
	for i := range job.Tasks {
		progress := &job.Tasks[i]
		var fresh, again structs.Ranges
		if want.Alone(i) {
			fresh = progress.Fresh
		}
		if w := q.tasks[taskID{job.ID, i}]; w != nil && progress.Again > 0 {
			again = w.again
		}
		if job.Spec.IsMember(i) {
			again = regrowth(view, job, i, want, now)
		}
		if w := q.set(job, i, fresh, again); w != nil && !job.Spec.Tasks[i].Helper {
			w.room = room
			q.relist(w)
		}
	}
	if want.Gang {
		q.set(job, wholeGang, structs.Span(0, 1), nil)
	} else if job.Gang != nil {
		q.set(job, wholeGang, nil, nil)
	}
}

// regrowth lists the members that an elastic gang has lost, or left out when it restarted.
func regrowth(view *fsm.State, job *structs.Job, task int, want lifecycle.Want, now structs.Time) (again structs.Ranges) {
	if want.Alone(task) && job.Tasks[task].Again > 0 {
		for previous := range view.Again(job.ID) {
			if previous.Task == task && lifecycle.RetryAt(previous) <= now {
				again = again.With(previous.Index)
			}
		}
	}
	return again
}

// set replaces what waits of one task, and returns its entry if anything does.
func (q *queue) set(job *structs.Job, task int, fresh, again structs.Ranges) *waiting {
	w := q.tasks[taskID{job.ID, task}]
	if w == nil && len(fresh)+len(again) == 0 {
		return nil
	}
	if w == nil {
		w = q.add(job, task)
	}
	if w.priority != *job.Spec.Priority {
		w.fresh, w.again = nil, nil
		q.relist(w)
		w.priority = *job.Spec.Priority
	}
	w.fresh, w.again = fresh, again
	q.update(w)
	return q.tasks[w.taskID]
}

// retry adds an instance. The job must be synced afterwards.
func (q *queue) retry(job *structs.Job, in structs.Instance) {
	w := q.tasks[taskID{in.Job, in.Task}]
	if w == nil {
		w = q.add(job, in.Task)
	}
	w.again = w.again.With(in.Index)
}

func (q *queue) add(job *structs.Job, task int) *waiting {
	id := taskID{job.ID, task}
	key := keyOf(job, id)
	sh := q.shapes[key]
	if sh == nil {
		sh = newShape(job.Spec, task, job.Account)
		sh.key, sh.tasks = key, newTree(func(a, b *waiting) bool { return a.before(b.rank) })
		q.shapes[key] = sh
	}
	sh.users++
	w := &waiting{rank: rank{*job.Spec.Priority, id}, shape: sh}
	q.tasks[id] = w
	return w
}

// update lists a task that has instances waiting, and forgets one that has none.
func (q *queue) update(w *waiting) {
	if q.relist(w); w.pending() || q.tasks[w.taskID] != w {
		return
	}
	delete(q.tasks, w.taskID)
	if w.shape.users--; w.shape.users == 0 {
		delete(q.shapes, w.shape.key)
		delete(q.asleep, w.shape)
	}
}

// relist keeps a task in its shape's list just while it has instances, and the
// shape in its place among the awake.
func (q *queue) relist(w *waiting) {
	sh, wanted := w.shape, w.pending() && w.allowed(1) > 0
	if wanted == w.listed {
		return
	}
	q.unrank(sh)
	if w.listed = wanted; wanted {
		sh.tasks.Set(w)
	} else {
		sh.tasks.Delete(w)
	}
	q.rerank(sh)
}

func (q *queue) unrank(sh *shape) {
	if !sh.asleep && sh.tasks.Len() > 0 {
		q.awake.Delete(sh)
	}
}

func (q *queue) rerank(sh *shape) {
	if first, waits := sh.tasks.Min(); waits && !sh.asleep {
		sh.first = first.rank
		q.awake.Set(sh)
	}
}

// wake wakes each sleeping shape that is worth another try.
func (q *queue) wake(worthTrying func(*shape) bool) {
	for sh := range q.asleep {
		if worthTrying(sh) {
			delete(q.asleep, sh)
			sh.asleep = false
			q.rerank(sh)
		}
	}
}

func (q *queue) sleep(sh *shape) {
	q.unrank(sh)
	sh.asleep = true
	q.asleep[sh] = struct{}{}
}
