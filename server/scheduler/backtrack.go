package scheduler

import (
	"cmp"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

// maxSteps bounds packExactly, since packing unlike members is NP-hard. Greed seldom
// fails but on a few nearly full nodes, and those take far fewer steps.
const maxSteps = 4096

// packExactly backtracks over the nodes for each member.
func (p *placer) packExactly(x *index, parts []part, job structs.JobID) ([]fsm.Placement, bool) {
	search := exactSearch{placer: p, parts: parts, job: job, ledgers: map[structs.NodeID]*structs.Ledger{}}
	for _, part := range parts {
		var candidates []entry
		for class, wanted := range part.classes {
			if wanted {
				candidates, _ = x.gather(candidates, int32(class), stripe{}, part.Shape, maxSteps)
			}
		}
		search.candidates = append(search.candidates, candidates)
	}
	p.reset(nil)
	defer p.end()
	found := search.extend(0, 0, 0)
	return search.members, found
}

type exactSearch struct {
	*placer
	parts      []part
	job        structs.JobID
	candidates [][]entry // for each part
	ledgers    map[structs.NodeID]*structs.Ledger
	members    []fsm.Placement
	steps      int
}

// extend places the members from one index of one part on. Those of a part are alike,
// so each starts at the candidate of the one before.
func (s *exactSearch) extend(at, index, from int) bool {
	if at == len(s.parts) {
		return true
	}
	part := s.parts[at]
	if index == part.count {
		return s.extend(at+1, 0, 0)
	}
	for i := from; i < len(s.candidates[at]) && s.steps < maxSteps; i++ {
		s.steps++
		e := s.candidates[at][i]
		before := cmp.Or(s.ledgers[e.id], e.ledger)
		s.run = &run{shape: part.shape}
		c, fits := s.pick(choice{entry: e, match: s.match(before.Node)}, before)
		if !fits {
			continue
		}
		s.ledgers[e.id] = before.Clone()
		s.ledgers[e.id].Hold(&c.grant)
		s.count(part.shape, e.id, 1)
		s.members = append(s.members, fsm.Placement{Instance: structs.Instance{Job: s.job, Task: part.task, Index: part.first + index}, Node: e.id, Grant: c.grant})
		if s.extend(at, index+1, i) {
			return true
		}
		s.ledgers[e.id], s.members = before, s.members[:len(s.members)-1]
		s.count(part.shape, e.id, -1)
	}
	return false
}
