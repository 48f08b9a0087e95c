package scheduler

import (
	"cmp"
	"iter"
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/scheduler/fit"
)

// rackLabel is the label that says which nodes are near one another.
const rackLabel = "rack"

// rack is the nodes of one rack that could hold some member of a gang.
type rack struct {
	entries []entry
	room    []int // for each part, judging by totals
}

// fewerRacks yields indexes over fewer racks than some members use, best first. The
// totals that it goes by can promise too much, so each is only worth a try.
func (n *nodes) fewerRacks(parts []part, members []fsm.Placement) iter.Seq[*index] {
	return func(yield func(*index) bool) {
		if len(n.racks) == 1 {
			return
		}
		used := map[int]bool{}
		for i := range members {
			used[n.rackOf[members[i].Node]] = true
		}
		if len(used) == 1 {
			return
		}
		racks := n.survey(parts)
		slices.SortStableFunc(racks, func(a, b rack) int { return slices.Compare(b.room, a.room) })
		const maxTries = 8
		tries := 0
		// The roomiest racks, and then the smallest that completes them, which leaves
		// large ones whole.
		for count := 1; count < len(used); count++ {
			need := shortOf(parts, racks[:count-1])
			for last := len(racks) - 1; last >= count-1 && tries < maxTries; last-- {
				if racks[last].holds(need) {
					if tries++; !yield(indexOf(append(racks[:count-1:count-1], racks[last]))) {
						return
					}
				}
			}
		}
	}
}

func (n *nodes) survey(parts []part) []rack {
	racks := make([]rack, len(n.racks))
	for i := range racks {
		racks[i].room = make([]int, len(parts))
	}
	for id, e := range n.entries {
		if e.ledger == nil || !e.ledger.Node.Open() {
			continue
		}
		r, useful := &racks[n.rackOf[id]], false
		for i, part := range parts {
			room := part.roomOn(e)
			r.room[i], useful = r.room[i]+room, useful || room > 0
		}
		if useful {
			r.entries = append(r.entries, e)
		}
	}
	return racks
}

// roomOn is the most instances of a shape that a node could take, judging by totals.
func (sh *shape) roomOn(e entry) int {
	if e.ledger == nil || !sh.classes[e.class] {
		return 0
	}
	f := freeOf(e.ledger)
	// Only labels are worth asking each node about.
	if !f.holds(sh.Shape) || len(sh.Require) > 0 && sh.Match(e.ledger.Node).Refusal != fit.Fits {
		return 0
	}
	n := min(int(f.cpu/sh.CPUs), int(f.memory/sh.Memory))
	if sh.GPUs > 0 {
		n = min(n, int(f.gpus/sh.GPUs))
	}
	if sh.Exclusive {
		return 1
	}
	return min(n, cmp.Or(sh.perNode, n))
}

// shortOf counts the members of each part that some racks have no room for.
func shortOf(parts []part, racks []rack) []int {
	need := make([]int, len(parts))
	for i, part := range parts {
		need[i] = part.count
		for _, r := range racks {
			need[i] -= r.room[i]
		}
	}
	return need
}

func (r *rack) holds(need []int) bool {
	for i := range need {
		if r.room[i] < need[i] {
			return false
		}
	}
	return true
}

func indexOf(racks []rack) *index {
	x := newIndex()
	for _, r := range racks {
		for _, e := range r.entries {
			x.replace(entry{}, e)
		}
	}
	return x
}
