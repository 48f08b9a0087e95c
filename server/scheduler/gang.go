package scheduler

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

// pack fits some parts on a snapshot of x, or returns as many members as it found room for.
// Greed is exact for one part. For
// several it tries each order in turn, and then, for a gang that is small, every way.
func (p *placer) pack(x *index, parts []part, job structs.JobID, avoid structs.NodeID) (best []fsm.Placement, found bool) {
	for order := range orders(parts) {
		members, short := p.packInOrder(x, order, job, avoid)
		if short == nil {
			return inGangOrder(members), true
		}
		if len(members) > len(best) {
			best = members
		}
		if short.shape == order[0].shape { // it does not fit even with the nodes to itself
			return best, false
		}
	}
	if members, fits := p.packExactly(x, parts, job); fits {
		return inGangOrder(members), true
	}
	return best, false
}

// packInOrder returns the part that it ran out of room for, if any.
func (p *placer) packInOrder(x *index, parts []part, job structs.JobID, avoid structs.NodeID) (members []fsm.Placement, short *part) {
	p.index = x.snapshot()
	p.reset(nil)
	defer func() { p.index = nil }()
	for i, part := range parts {
		p.begin(&run{shape: part.shape, avoid: avoid})
		for index := range part.count {
			member, found := p.place(structs.Instance{Job: job, Task: part.task, Index: part.first + index})
			if !found {
				p.end()
				return members, &parts[i]
			}
			members = append(members, member)
		}
		p.end()
	}
	return members, nil
}

// orders yields parts as they are, and then with each other part first.
func orders(parts []part) iter.Seq[[]part] {
	return func(yield func([]part) bool) {
		for i := range parts {
			if !yield(slices.Concat(parts[i:i+1], parts[:i], parts[i+1:])) {
				return
			}
		}
	}
}

func inGangOrder(members []fsm.Placement) []fsm.Placement {
	slices.SortStableFunc(members, func(a, b fsm.Placement) int { return cmp.Compare(a.Task, b.Task) })
	return members
}

// gangShortfall says why a gang does not fit on some nodes, or nothing if it does. It
// takes in only as many of them as it needs.
func gangShortfall(spec *structs.JobSpec, account string, ledgers iter.Seq[*structs.Ledger]) string {
	gang, n, room := newShape(spec, wholeGang, account), newNodes(), 0
	least, size := request{shape: gang}.least(), 0
	for _, p := range least {
		size += p.count
	}
	hasRoom := func() bool {
		n.classify(gang)
		members, found := new(placer).pack(n.index, least, 0, 0)
		room = len(members)
		return found
	}
	seen, nextTry := 0, 8
	for ledger := range ledgers {
		n.sync(ledger)
		if seen++; seen == nextTry {
			if nextTry *= 4; hasRoom() {
				return ""
			}
		}
	}
	if hasRoom() {
		return ""
	}
	return fmt.Sprintf("its gang needs places for %d members at once, and there is room for %d", size, room)
}
