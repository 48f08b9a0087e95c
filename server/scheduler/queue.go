package scheduler

import (
	"github.com/tidwall/btree"

	"github.com/muster/muster/server/scheduler/fit"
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

// waiting is one task's instances that could start now.
type waiting struct {
	rank
	shape        *shape
	fresh, again structs.Ranges
	listed       bool // in its shape's tasks
}

type shapeKey struct {
	fit.Key
	// A limit per node depends on where a task's other instances are, so such a
	// task shares its shape with no other.
	only taskID
}

// shape is a request, and the tasks that wait with it.
type shape struct {
	*fit.Shape
	key     shapeKey
	perNode int
	classes []bool // which classes of node are worth searching

	tasks  *btree.BTreeG[*waiting]
	users  int  // tasks that point here, listed or not
	first  rank // its key among the awake
	asleep bool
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

func (q *queue) sync(job *structs.Job) {
	for i := range job.Tasks {
		progress := &job.Tasks[i]
		w := q.tasks[taskID{job.ID, i}]
		if w == nil && len(progress.Fresh) == 0 {
			continue
		}
		if w == nil {
			w = q.add(job, i)
		}
		if w.fresh = progress.Fresh; progress.Again == 0 {
			w.again = nil
		}
		q.update(w)
	}
}

func (q *queue) retry(job *structs.Job, in structs.Instance) {
	w := q.tasks[taskID{in.Job, in.Task}]
	if w == nil {
		w = q.add(job, in.Task)
	}
	w.again = w.again.With(in.Index)
	q.update(w)
}

func (q *queue) add(job *structs.Job, task int) *waiting {
	id, spec := taskID{job.ID, task}, &job.Spec.Tasks[task]
	key := shapeKey{Key: fit.KeyOf(spec, job.Account)}
	if spec.PerNode > 0 {
		key.only = id
	}
	sh := q.shapes[key]
	if sh == nil {
		sh = &shape{
			Shape: fit.NewShape(spec, job.Account), key: key, perNode: spec.PerNode,
			tasks: newTree(func(a, b *waiting) bool { return a.before(b.rank) }),
		}
		q.shapes[key] = sh
	}
	sh.users++
	w := &waiting{rank: rank{*job.Spec.Priority, id}, shape: sh}
	q.tasks[id] = w
	return w
}

// update lists a task that has instances waiting, and forgets one that has none.
func (q *queue) update(w *waiting) {
	if q.relist(w); w.listed || q.tasks[w.taskID] != w {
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
	sh, wanted := w.shape, len(w.fresh)+len(w.again) > 0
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
