package scheduler

import (
	"slices"

	"github.com/tidwall/btree"

	"github.com/muster/muster/server/scheduler/pack"
)

const (
	// sampled is how many nodes a shortlist looks at, from each end of a level. Scoring
	// every node packs about a tenth of a point better.
	sampled = 3
	// maxSeeks bounds the shelves of a level that it visits to find the fullest.
	maxSeeks = 4
)

// candidate is a node, with what one more instance would add to its cost.
type candidate struct {
	entry
	cost pack.Cost
}

// sampler walks the index for one shortlist.
type sampler struct {
	*placer
	need slack
	hint btree.PathHint // each seek lands near the last
}

// shortlist fills candidates with the cheapest of a sample: the fullest and the emptiest nodes
// on each level of each class. So its work depends on how many kinds of node there are, and
// not on how many nodes.
func (p *placer) shortlist() {
	sh := p.run.shape
	s := sampler{placer: p, need: free{sh.GPUs, sh.CPUs, sh.Memory}.slack()}
	p.candidates = slices.Grow(p.candidates[:0], maxCompared)
	for class, wanted := range sh.classes {
		for level := s.need.level(); wanted && level != noLevel; {
			// A fraction starts at the nodes with a GPU that it would just fill.
			next, sawAll := s.fullest(int32(class), level+s.need%oneLevel)
			if passedOver := level > 0 && !sh.GPUs.Whole(); !sawAll || passedOver {
				s.emptiest(int32(class), level)
			}
			level = next
		}
	}
}

// fullest samples a level upward from some slack. It returns the next level that may have
// nodes, and whether it got there.
func (s *sampler) fullest(class int32, from slack) (next slack, sawAll bool) {
	level, wanted := from.level(), sampled
	for seeks, again := maxSeeks, true; again && seeks > 0; seeks-- {
		again, next, sawAll = false, noLevel, true
		s.index.tree.AscendHint(entry{class: class, slack: from}, func(e entry) bool {
			switch from = e.slack.atLeast(s.need); {
			case e.class != class:
			case e.slack >= level+oneLevel:
				next = e.slack.level()
			case wanted == 0 || from != e.slack:
				again, next, sawAll = wanted > 0, level+oneLevel, false
			case s.stripe.has(e.id):
				s.offer(e)
				wanted--
				return true
			default:
				return true
			}
			return false
		}, &s.hint)
	}
	return next, sawAll
}

func (s *sampler) emptiest(class int32, level slack) {
	wanted := sampled
	s.index.tree.DescendHint(entry{class: class, slack: level + oneLevel - 1}, func(e entry) bool {
		if e.class != class || e.slack < max(level, s.need) {
			return false
		}
		if s.stripe.has(e.id) {
			s.offer(e)
			wanted--
		}
		return wanted > 0
	}, &s.hint)
}

// offer keeps the cheapest in order, and each once.
func (s *sampler) offer(e entry) {
	cost, holds := s.cost(e.class, e.ledger)
	if !holds {
		return
	}
	c, at := candidate{e, cost}, len(s.candidates)
	for at > 0 && compareCandidates(c, s.candidates[at-1]) < 0 {
		at--
	}
	if at < maxCompared && (at == 0 || s.candidates[at-1].id != c.id) {
		s.candidates = slices.Insert(s.candidates[:min(len(s.candidates), maxCompared-1)], at, c)
	}
}
