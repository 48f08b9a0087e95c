package scheduler

import (
	"cmp"
	"slices"

	"github.com/muster/muster/structs"
)

const (
	// firstWidth is how many nodes of each class a search starts with. It widens
	// until it has a place or has seen every node, so whether a shape fits is exact.
	firstWidth = 4
	widening   = 8
	// maxCompared bounds how many nodes are tried for one with better locality.
	maxCompared = 4
)

// search finds the fullest node that fits, unless one of the next few is more local.
func (p *placer) search(avoid structs.NodeID) (choice, bool) {
	for complete := false; ; {
		if best, found := p.compare(avoid); found || complete {
			return best, found
		}
		complete = p.gather()
	}
}

// gather fills candidates, and reports whether they are all that could fit.
func (p *placer) gather() (complete bool) {
	sh := p.run.shape
	p.candidates, complete = p.candidates[:0], true
	for class, wanted := range sh.classes {
		if wanted {
			var all bool
			p.candidates, all = p.index.gather(p.candidates, int32(class), sh.Shape, p.width)
			complete = complete && all
		}
	}
	slices.SortStableFunc(p.candidates, func(a, b entry) int { return cmp.Compare(a.slack, b.slack) })
	p.width = min(p.width*widening, p.index.tree.Len()+1)
	if p.firstNode != 0 && !complete {
		p.spreadTies()
	}
	return complete
}

// spreadTies sends a worker to its own part of the fleet where candidates have
// equals there, so that workers seldom propose the same node.
func (p *placer) spreadTies() {
	spread := make([]entry, 0, len(p.candidates))
	var previous entry
	for _, e := range p.candidates {
		from := entry{class: e.class, slack: e.slack, id: p.firstNode}
		if previous.ledger != nil && previous.class == e.class && previous.slack == e.slack {
			from.id = previous.id + 1
		}
		if tie := p.index.first(from); tie.ledger != nil && tie.slack == e.slack {
			spread, previous = append(spread, tie), tie
		} else if e.id < p.firstNode {
			spread = append(spread, e)
		}
	}
	p.candidates = spread
}

// compare takes the best of the first few candidates that fit out of the list,
// along with those before them that do not.
func (p *placer) compare(avoid structs.NodeID) (best choice, found bool) {
	var others []entry // fit, and stay
	for len(p.candidates) > 0 && !(found && (best.locality == 0 || len(others)+1 == maxCompared)) {
		e := p.candidates[0]
		p.candidates = p.candidates[1:]
		if e.id == avoid {
			continue
		}
		switch c, fits := p.try(e); {
		case !fits:
		case !found:
			best, found = c, true
		case c.locality < best.locality:
			best, others = c, append(others, best.entry)
		default:
			others = append(others, e)
		}
	}
	if len(others) > 0 {
		p.candidates = append(others, p.candidates...)
	}
	return best, found
}
