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

// gather fills candidates, and reports whether that was the last look.
func (p *placer) gather() (complete bool) {
	sh := p.run.shape
	p.candidates, complete = p.candidates[:0], true
	for class, wanted := range sh.classes {
		if wanted {
			var all bool
			p.candidates, all = p.index.gather(p.candidates, int32(class), p.stripe, sh.Shape, p.width)
			complete = complete && all
		}
	}
	slices.SortStableFunc(p.candidates, func(a, b entry) int { return cmp.Compare(a.slack, b.slack) })
	p.width = min(p.width*widening, p.index.tree.Len()+1)
	// What a worker does not find soon, it leaves to the applier.
	return complete || p.stripe != (stripe{}) && p.width > firstWidth*widening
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
