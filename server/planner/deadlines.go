package planner

import (
	"cmp"
	"iter"

	"github.com/tidwall/btree"

	"github.com/muster/muster/structs"
)

// deadline is a time to look at one thing again. What it finds may have changed.
type deadline struct {
	at    structs.Time
	drain structs.NodeID   // a node whose drain ends,
	retry structs.Instance // or else an instance whose pause does; with task -1, a gang
}

// deadlines is a set, soonest first. The zero value is empty.
type deadlines struct{ tree *btree.BTreeG[deadline] }

func (d *deadlines) add(due deadline) {
	if d.tree == nil {
		d.tree = btree.NewBTreeGOptions(func(a, b deadline) bool {
			return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.drain, b.drain), cmp.Compare(a.retry.Job, b.retry.Job),
				cmp.Compare(a.retry.Task, b.retry.Task), cmp.Compare(a.retry.Index, b.retry.Index)) < 0
		}, btree.Options{NoLocks: true})
	}
	d.tree.Set(due)
}

// next is the time of the soonest, or zero.
func (d *deadlines) next() structs.Time {
	if d.tree == nil {
		return 0
	}
	soonest, _ := d.tree.Min()
	return soonest.at
}

// due removes and yields those that have come.
func (d *deadlines) due(now structs.Time) iter.Seq[deadline] {
	return func(yield func(deadline) bool) {
		for at := d.next(); at != 0 && at <= now; at = d.next() {
			if soonest, _ := d.tree.PopMin(); !yield(soonest) {
				return
			}
		}
	}
}
