package scheduler

import (
	"cmp"
	"slices"

	"github.com/muster/muster/server/scheduler/pack"
	"github.com/muster/muster/structs"
)

const (
	// firstWidth is how many nodes of each class a search gathers at first. It widens
	// until it has a place or has seen every node, so whether a shape fits is exact.
	firstWidth = 4
	widening   = 8
	// maxCompared bounds how many nodes are tried for one with better locality.
	maxCompared = 4
	// tolerance is what a run will pay to go on filling a node, and save a search.
	tolerance = pack.GPU / 20
)

// search finds the cheapest node that fits, unless one of the next few is more local.
func (p *placer) search(avoid structs.NodeID) (choice, bool) {
	// Once a shortlist has failed, something other than totals rules nodes out, and the
	// rest of the run works through what is gathered.
	if p.width == firstWidth && p.scored() {
		p.shortlist()
	}
	for complete := false; ; {
		if best, found := p.compare(avoid); found || complete {
			return best, found
		}
		complete = p.gather()
	}
}

// scored reports whether some nodes may cost more than others. If not, the fullest is best.
func (p *placer) scored() bool { return len(p.scores()) > 0 && !p.run.shape.Exclusive }

func (p *placer) scores() []*pack.Score { return cmp.Or(p.applier, p).byClass }

// cost is what an instance of the run would add on a node, if its totals hold one.
func (p *placer) cost(class int32, ledger *structs.Ledger) (_ pack.Cost, holds bool) {
	return p.scores()[class].Added(ledger, p.run.shape.need)
}

// compareCandidates puts the cheapest first, and of equals the fullest.
func compareCandidates(a, b candidate) int {
	if a.cost != b.cost {
		return cmp.Compare(a.cost, b.cost)
	}
	return cmp.Or(cmp.Compare(a.slack, b.slack), cmp.Compare(a.class, b.class), cmp.Compare(a.id, b.id))
}

// gather fills candidates, and reports whether that was the last look.
func (p *placer) gather() (complete bool) {
	sh := p.run.shape
	p.candidates, complete = p.candidates[:0], true
	for class, wanted := range sh.classes {
		if !wanted {
			continue
		}
		var all bool
		p.gathered, all = p.index.gather(p.gathered[:0], int32(class), p.stripe, sh.Shape, p.width)
		complete = complete && all
		for _, e := range p.gathered {
			c := candidate{entry: e}
			if p.scored() {
				c.cost, _ = p.cost(e.class, e.ledger)
			}
			p.candidates = append(p.candidates, c)
		}
	}
	slices.SortFunc(p.candidates, compareCandidates)
	p.width = min(p.width*widening, max(p.index.tree.Len(), firstWidth)+1)
	// What a worker does not find soon, it leaves to the applier.
	return complete || p.stripe != (stripe{}) && p.width > firstWidth*widening
}

// compare takes the best of the first few candidates that fit out of the list,
// along with those before them that do not.
func (p *placer) compare(avoid structs.NodeID) (best choice, found bool) {
	var others []candidate // fit, and stay
	var chosen candidate
	for len(p.candidates) > 0 && (!found || best.locality > 0 && len(others)+1 < maxCompared) {
		next := p.candidates[0]
		p.candidates = p.candidates[1:]
		if next.id == avoid {
			continue
		}
		switch c, fits := p.try(next.entry); {
		case !fits:
		case !found:
			best, chosen, found = c, next, true
		case c.locality < best.locality:
			best, chosen, others = c, next, append(others, chosen)
		default:
			others = append(others, next)
		}
	}
	if len(others) > 0 {
		p.candidates = append(others, p.candidates...)
	}
	return best, found
}

// worthStaying reports whether the node being filled is still about as cheap as the next best.
func (p *placer) worthStaying() bool {
	if len(p.candidates) == 0 || !p.scored() {
		return true
	}
	cost, holds := p.cost(p.open.class, p.ledger)
	return holds && cost <= p.candidates[0].cost+tolerance
}
