package scheduler

import (
	"github.com/tidwall/btree"

	"github.com/muster/muster/server/scheduler/fair"
	"github.com/muster/muster/structs"
)

// queue holds the instances that want a place, in a bucket for each user and shape. A
// shape that does not fit sleeps, with everything that waits under it, so a backlog of
// any length costs nothing until there is room for some of it.
type queue struct {
	accounts *fair.Tree
	tasks    map[taskID]*waiting
	shapes   map[shapeKey]*shape
	lanes    map[*fair.Account]*lane

	asleep  map[*shape]struct{}
	limited map[*bucket]struct{} // parked at a limit
	stalls  map[stallKey]stall
	taken   []*waiting // from in this round

	topPriority int // nothing that waits has a higher one
}

// lane is one user's buckets in one queue.
type lane struct {
	account *fair.Account
	awake   *btree.BTreeG[*bucket] // by their first task
}

// bucket is one lane's tasks of one shape.
type bucket struct {
	*lane
	shape    *shape
	tasks    *btree.BTreeG[*waiting] // by rank
	shortest *btree.BTreeG[*waiting] // those with a time limit, by that
	users    int                     // tasks that point here, listed or not

	first  fair.Rank // its key in its lane
	parked bool      // out of its lane, until its shape wakes or the queue reopens
}

func newQueue(accounts *fair.Tree) *queue {
	return &queue{
		accounts: accounts, tasks: map[taskID]*waiting{}, shapes: map[shapeKey]*shape{}, lanes: map[*fair.Account]*lane{},
		asleep: map[*shape]struct{}{}, limited: map[*bucket]struct{}{}, stalls: map[stallKey]stall{},
	}
}

func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{Degree: 16, NoLocks: true})
}

// accountOf returns nil for a finished job whose queue has gone.
func (q *queue) accountOf(job *structs.Job) *fair.Account {
	return q.accounts.User(job.Spec.Queue, job.User)
}

// join finds the bucket of a task, and counts the task among its users.
func (q *queue) join(job *structs.Job, id taskID) *bucket {
	account := q.accountOf(job)
	l := q.lanes[account]
	if l == nil {
		l = &lane{account, newTree(func(a, b *bucket) bool { return a.first.Compare(b.first) < 0 })}
		q.lanes[account] = l
	}
	key := keyOf(job, id)
	sh := q.shapes[key]
	if sh == nil {
		sh = newShape(job.Spec, id.task, job.Account)
		sh.key, sh.buckets = key, map[*lane]*bucket{}
		q.shapes[key] = sh
	}
	b := sh.buckets[l]
	if b == nil {
		b = &bucket{
			lane: l, shape: sh,
			tasks: newTree(func(a, b *waiting) bool { return a.Compare(b.Rank) < 0 }),
			shortest: newTree(func(a, b *waiting) bool {
				return a.lasts < b.lasts || a.lasts == b.lasts && a.Compare(b.Rank) < 0
			}),
		}
		sh.buckets[l] = b
	}
	b.users++
	return b
}

// leave undoes join, for a task that is not listed.
func (q *queue) leave(b *bucket) {
	if b.users--; b.users > 0 {
		return
	}
	delete(q.limited, b)
	if delete(b.shape.buckets, b.lane); len(b.shape.buckets) == 0 {
		delete(q.shapes, b.shape.key)
		delete(q.asleep, b.shape)
	}
}

// change keeps a bucket in its place in its lane, and the lane in its turn, while edit
// changes the bucket.
func (b *bucket) change(edit func()) {
	if !b.parked && b.tasks.Len() > 0 {
		b.awake.Delete(b)
	}
	edit()
	if first, waits := b.tasks.Min(); waits && !b.parked {
		b.first = first.Rank
		b.awake.Set(b)
	}
	if next, any := b.awake.Min(); any {
		b.account.Offer(next.demand())
	} else {
		b.account.Withdraw()
	}
}

// demand describes the first task of a bucket that is not empty.
func (b *bucket) demand() fair.Demand {
	first, _ := b.tasks.Min()
	return fair.Demand{Rank: first.Rank, Need: b.shape.need}
}

func (b *bucket) park(parked bool) {
	if b.parked != parked {
		b.change(func() { b.parked = parked })
	}
}

// sleep leaves a shape's buckets to be parked as their turns come.
func (q *queue) sleep(sh *shape) {
	sh.asleep = true
	q.asleep[sh] = struct{}{}
}

// wake wakes the sleeping shapes that some changed nodes are worth trying for.
func (q *queue) wake(changed []*structs.Ledger) {
	if len(changed) == 0 {
		return
	}
	for sh := range q.asleep {
		if sh.mayFit(changed) {
			delete(q.asleep, sh)
			sh.asleep = false
			for _, b := range sh.buckets {
				b.park(false)
			}
		}
	}
	q.reopen()
}

func (q *queue) parkAtLimit(b *bucket) {
	b.park(true)
	q.limited[b] = struct{}{}
}

// reopen gives what was held up by a limit, or by strict order, another turn.
func (q *queue) reopen() {
	for b := range q.limited {
		b.park(false)
	}
	clear(q.limited)
	clear(q.stalls)
	q.accounts.Reopen()
}
